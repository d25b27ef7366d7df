//! What the lab cannot bring about, on a stand-in for the API server: 410s, proxies and providers.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use serde_json::json;

use crate::support::Sandbox;
use crate::support::api_server::{ApiServer, Reply};

const LOOK: &str = "clean --on kubernetes --dry-run";

fn with_no_objects() -> ApiServer {
    ApiServer::start(|request| request.page_of(&[]))
}

#[test]
fn a_watch_that_answers_410_lists_again_and_goes_on_from_the_lists_version() {
    let lists = AtomicU32::new(0);
    let server = ApiServer::start_with_writes(move |request| {
        let gone = json!({"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410});
        let pod =
            |status| json!({"metadata": {"uid": "u", "resourceVersion": "1"}, "status": status});
        match request.query.get("resourceVersion").map(String::as_str) {
            _ if request.is_a_write => Reply::Json(pod(json!({}))),
            _ if !request.path.ends_with("/pods") => Reply::Refusal(404, "gone".to_owned()),
            None => {
                let version = (100 + lists.fetch_add(1, Ordering::Relaxed)).to_string();
                Reply::Json(
                    json!({"metadata": {"resourceVersion": version}, "items": [pod(json!({}))]}),
                )
            }
            Some("101") => {
                let evicted = pod(
                    json!({"phase": "Failed", "reason": "Evicted", "message": "seen by the second watch"}),
                );
                Reply::Text(format!("{}\n", json!({"type": "MODIFIED", "object": evicted})).into())
            }
            Some(_) => {
                Reply::Text(format!("{}\n", json!({"type": "ERROR", "object": gone})).into())
            }
        }
    });
    let ran =
        Sandbox::with_cluster(&server).run("run --on kubernetes --allow-network --image i -- true");
    ran.exits(2).says("seen by the second watch");
}

/// Serves SOCKS 5 for IPv4, with no authentication. Every connection goes to `server`.
fn socks_proxy_to(server: &ApiServer) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    let address = server.address;
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            client.read_exact(&mut [0; 3]).unwrap();
            client.write_all(&[5, 0]).unwrap();
            client.read_exact(&mut [0; 10]).unwrap();
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            let server = TcpStream::connect(address).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let mut from = from.try_clone().unwrap();
                let mut to = to.try_clone().unwrap();
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    url
}

#[test]
fn a_cluster_behind_a_socks_proxy_is_reached_through_it() {
    let server = with_no_objects();
    let sandbox = Sandbox::with_cluster(&server).env("NO_PROXY", "").env("no_proxy", "");
    sandbox.edit_json("kubeconfig", |config| {
        // Nothing listens on this port, so only the proxy leads to the server.
        config["clusters"][0]["cluster"] =
            json!({"server": "http://127.0.0.1:1", "proxy-url": socks_proxy_to(&server)});
    });
    sandbox.run(LOOK).exits(0).says("Nothing to clean");
}

#[test]
fn an_oidc_providers_token_is_sent_and_one_that_needs_renewing_is_refused_by_name() {
    let server = with_no_objects();
    let sandbox = Sandbox::with_cluster(&server);
    let provide = |settings| {
        sandbox.edit_json("kubeconfig", |config| {
            config["users"][0]["user"] =
                json!({"auth-provider": {"name": "oidc", "config": settings}});
        });
    };
    provide(json!({"id-token": "current"}));
    sandbox.run(LOOK).exits(0);
    assert_eq!(server.requests()[0].authorization.as_deref(), Some("Bearer current"));
    provide(json!({"refresh-token": "hunter2"}));
    sandbox.run(LOOK).exits(2).says("does not renew the id-token").never_shows("hunter2");
}
