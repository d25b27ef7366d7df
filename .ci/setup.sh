# shellcheck shell=bash
# Installs and starts what the stages of .ci/run need. Each function does nothing the second time.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/layersize
PATH=$cache/python/bin:$PATH:$cache/tools/bin

# Makes $work, which is removed on exit with the engines and the cluster that were started in it.
make_work_directory() {
  work=$(mktemp -d)
  # One test runs layersize as an unprivileged user.
  chmod 755 "$work"
  trap remove_work_directory EXIT
}

remove_work_directory() {
  [[ -z ${projection:-} ]] || kill "$projection" 2>/dev/null || true
  [[ ! -f $work/cluster/pid ]] || lab/cluster "$work/cluster" down
  for store in overlay2 containerd podman; do
    [[ ! -d $work/$store ]] || lab/engine "$work/$store" down
  done
  rm -rf --one-file-system "$work"
}

need_packages() {
  if [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u) != installed ]]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@" >/dev/null
  fi
}

# Debian's package would start a service. Each test starts its own server, so this only unpacks it.
need_prometheus() {
  if ! command -v promtool >/dev/null || ! command -v prometheus >/dev/null; then
    apt-get update -qq
    # Since Debian 13, promtool is a package of its own.
    local packages=(prometheus)
    [[ -z $(apt-cache search --names-only '^promtool$') ]] || packages+=(promtool)
    (mkdir -p "$work/debs" && cd "$work/debs" && apt-get download -qq "${packages[@]}")
    for package in "$work"/debs/*.deb; do
      dpkg-deb --extract "$package" "$work/prometheus"
    done
    PATH=$work/prometheus/usr/bin:$PATH
  fi
}

need_conda_tools() {
  [[ -x $cache/tools/bin/kubectl ]] ||
    micromamba create -qy -p "$cache/tools" -c conda-forge kubernetes-helm kubernetes-client=1.34 kustomize actionlint
}

need_python() {
  if ! "$cache/python/bin/pip" show --quiet inspect-k8s-sandbox 2>/dev/null; then
    python3 -m venv "$cache/python"
    "$cache/python/bin/pip" install --quiet ruff mypy jsonschema pyyaml types-pyyaml
    "$cache/python/bin/pip" install --quiet --no-deps inspect-k8s-sandbox==0.14.0
  fi
}

# Inspect takes Compose's later builds on conda-forge for development versions, and refuses them.
need_inspect() {
  need_python
  "$cache/python/bin/pip" show --quiet inspect-ai 2>/dev/null || "$cache/python/bin/pip" install --quiet inspect-ai==0.3.299
  [[ -d $cache/compose ]] || micromamba create -qy -p "$cache/compose" -c conda-forge docker-compose=2.40
  mkdir -p "$work/docker-config/cli-plugins"
  ln -sf "$(find -L "$cache/compose" -type f -name docker-compose -print -quit)" "$work/docker-config/cli-plugins/"
}

# Builds the archive and the wheel into target/dist, and leaves no older ones there.
need_dist() {
  if [[ ! -e $work/has-dist ]]; then
    rm -rf target/dist
    packaging/build target/dist
    touch "$work/has-dist"
  fi
}

# The stage `crates` has installed the executable as a user would, if it has run.
need_installed() {
  [[ -x $work/installed/bin/layersize ]] || cargo install --locked --quiet --debug --path . --root "$work/installed"
}

# Starts an engine of lab/engine in $work/STORE.
need_engine() {
  need_packages catatonit debootstrap iproute2 openssl procps time
  [[ -d $work/$1 ]] || lab/engine "$work/$1" up "$1"
}

need_cluster() {
  need_packages containernetworking-plugins e2fsprogs xfsprogs
  need_engine overlay2
  DOCKER_HOST=unix://$work/overlay2/docker.sock lab/cluster "$work/cluster" up
}
