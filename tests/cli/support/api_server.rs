//! A stand-in for the API server, for faults and for scale. Figures are tested on the lab's kubelet.
//!
//! The benchmark includes this file too, so it uses nothing else of the tests.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub is_a_write: bool,
    pub authorization: Option<String>,
    pub headers: Vec<String>,
    pub path: String,
    pub query: HashMap<String, String>,
}

pub enum Reply {
    Json(Value),
    /// JSON that has been written out already.
    #[allow(dead_code, reason = "only the benchmark has answers that are worth writing beforehand")]
    Text(Arc<str>),
    /// Any other file, such as a chart's archive.
    File(Vec<u8>),
    /// A Status with this code and message.
    Refusal(u16, String),
    /// A 429 that asks for a wait of this many seconds.
    Busy(u32),
    /// The first half of this JSON, and then the end of the connection.
    Cut(Value),
    Redirect(String),
    Silence,
}

pub struct ApiServer {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl ApiServer {
    /// Serves requests that only read, until the process ends. It answers `/version` itself.
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_with_writes(move |request| {
            assert!(!request.is_a_write, "only reading is allowed");
            answer(request)
        })
    }

    /// Does as [`Self::start`] does, for any request. It throws their bodies away.
    pub fn start_with_writes(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        let answer = Arc::new(move |request: Request| {
            requests.lock().unwrap().push(request.clone());
            if request.path == "/version" { Reply::Json(version()) } else { answer(&request) }
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let answer = answer.clone();
                thread::spawn(move || serve(&stream, &*answer));
            }
        });
        server
    }

    /// Returns a kubeconfig whose context `fake` has the namespace `evals`.
    pub fn kubeconfig(&self) -> String {
        let cluster =
            json!({"name": "fake", "cluster": {"server": format!("http://{}", self.address)}});
        let context = json!({"cluster": "fake", "user": "fake", "namespace": "evals"});
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "fake", "clusters": [cluster],
            "contexts": [{"name": "fake", "context": context}], "users": [{"name": "fake", "user": {}}],
        })
        .to_string()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Request {
    /// Returns the page of `objects` that this request asks for. Of selectors, only equality is known.
    pub fn page_of(&self, objects: &[Value]) -> Reply {
        let number = |key: &str| self.query.get(key).map(|text| text.parse::<usize>().unwrap());
        let start = number("continue").unwrap_or(0);
        let mut rest = objects.iter().filter(|object| self.selects(object)).skip(start);
        let items: Vec<_> = rest.by_ref().take(number("limit").unwrap_or(usize::MAX)).collect();
        let token = rest.next().map(|_| (start + items.len()).to_string());
        Reply::Json(json!({"metadata": {"continue": token}, "items": items}))
    }

    /// Returns the node and the page that a request through a node's proxy names.
    pub fn of_kubelet(&self) -> Option<(&str, &str)> {
        self.path.strip_prefix("/api/v1/nodes/")?.split_once("/proxy/")
    }

    fn selects(&self, object: &Value) -> bool {
        let namespace =
            self.path.split_once("/namespaces/").and_then(|(_, rest)| rest.split('/').next());
        let terms = |key: &str| {
            let selector = self.query.get(key).map_or("", String::as_str);
            selector.split(',').filter_map(|term| term.split_once('='))
        };
        let field = |path: &str| path.split('.').fold(object, |value, key| &value[key]);
        namespace.is_none_or(|namespace| object["metadata"]["namespace"] == namespace)
            && terms("fieldSelector").all(|(path, wanted)| field(path) == wanted)
            && terms("labelSelector")
                .all(|(key, wanted)| object["metadata"]["labels"][key] == wanted)
    }
}

fn serve(mut stream: &TcpStream, answer: &impl Fn(Request) -> Reply) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let body_length = header("content-length: ").map_or(0, |length| length.parse().unwrap());
        std::io::copy(&mut reader.by_ref().take(body_length), &mut std::io::sink()).ok()?;
        let target = head.first()?.split(' ').nth(1)?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let request = Request {
            is_a_write: !head[0].starts_with("GET "),
            authorization: header("authorization: ").map(String::from),
            headers: head[1..].to_vec(),
            path: path.to_owned(),
            query: serde_urlencoded::from_str(query).unwrap(),
        };
        let reply = answer(request);
        let is_cut = matches!(reply, Reply::Cut(_));
        let bytes_of = |value: Value| value.to_string().into_bytes().into();
        let (status, header, body): (_, _, Arc<[u8]>) = match reply {
            Reply::Json(value) | Reply::Cut(value) => (200, String::new(), bytes_of(value)),
            Reply::Text(text) => (200, String::new(), text.into()),
            Reply::File(bytes) => (200, String::new(), bytes.into()),
            Reply::Refusal(code, message) => {
                let status =
                    json!({"apiVersion": "v1", "kind": "Status", "code": code, "message": message});
                (code, String::new(), bytes_of(status))
            }
            Reply::Busy(seconds) => {
                (429, format!("Retry-After: {seconds}\r\n"), b"Too many requests"[..].into())
            }
            Reply::Redirect(url) => (307, format!("Location: {url}\r\n"), Arc::default()),
            Reply::Silence => continue,
        };
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} \r\n{header}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        );
        let sent = &body[..if is_cut { length / 2 } else { length }];
        stream.write_all(head.as_bytes()).and(stream.write_all(sent)).ok()?;
        if is_cut {
            return None;
        }
    }
}

fn version() -> Value {
    let blank = ["buildDate", "compiler", "gitCommit", "gitTreeState", "goVersion", "platform"];
    let mut version: Value = blank.map(|key| (key, "")).into_iter().collect();
    for (key, value) in [("major", "1"), ("minor", "34"), ("gitVersion", "v1.34.0")] {
        version[key] = value.into();
    }
    version
}
