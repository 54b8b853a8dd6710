# shellcheck shell=bash
# What the scripts in hack/ share. They print `export` lines on standard output and all else on standard error.
set -euo pipefail
((BASH_VERSINFO[0] < 4)) || shopt -s inherit_errexit

REPOSITORY=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
HACK=$REPOSITORY/hack

# Not in root's home folder, because PostgreSQL refuses to run as root and nobody else can read that.
if ((EUID == 0)); then
  CACHE=${WEIR_CACHE:-/var/cache/weir}
else
  CACHE=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}
fi
KUBERNETES_TOOLS=${CLUSTER_TOOLS:-$HOME/.cache/k8s-lab}
PATH=$KUBERNETES_TOOLS/bin:$PATH

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@" && exit 1; }
has() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the running script, and exits.
usage() {
  sed -n '/^# shellcheck /q; 2,$s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# exports NAME VALUE...
exports() { printf 'export %s=%q\n' "$@"; }

# wait_for LOG COMMAND...: repeats COMMAND until it succeeds, or gives up and points to LOG.
wait_for() {
  local log=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "timed out on '$*'; see $log"
    sleep 0.2
  done
}

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# conda_install FOLDER PROGRAM PACKAGE...: makes FOLDER an environment of the packages, unless it has PROGRAM.
conda_install() {
  local folder=$1 program=$2 client
  shift 2
  [[ ! -x $folder/bin/$program ]] || return 0
  client=$(conda_client) ||
    die "cannot install $program: it comes from conda-forge, so put micromamba, mamba or conda on PATH"
  say "installing $*"
  local verb=create
  [[ ! -d $folder/conda-meta ]] || verb=install
  "$client" $verb --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
}

# need PROGRAM PACKAGE: puts PROGRAM on PATH, at the version that CI uses unless conda-forge is out of reach.
need() {
  if ! conda_client >/dev/null && has "$1"; then return; fi
  conda_install "$KUBERNETES_TOOLS" "$@"
}
need_helm() { need helm kubernetes-helm=4; }
need_lua() { has lua5.1 || apt_install lua5.1; }
need_kubectl() { need kubectl kubernetes-client=1.34; }

apt_install() {
  ! dpkg -s "$@" >/dev/null 2>&1 || return 0
  if ((EUID != 0)) || ! has apt-get; then die "install these packages: $*"; fi
  say "installing $*"
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# python_tool PROGRAM ARGUMENT...: runs a program from an environment that has hack/requirements.txt installed.
python_tool() {
  local environment=$CACHE/python
  if ! cmp -s "$HACK/requirements.txt" "$environment/requirements.txt"; then
    say "installing hack/requirements.txt"
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv "$environment"
    "$environment/bin/pip" install --quiet --requirement "$HACK/requirements.txt" >&2
    cp "$HACK/requirements.txt" "$environment"
  fi
  "$environment/bin/$1" "${@:2}"
}

# build_archive IMAGE WORK BUILD_ARGUMENT...: builds IMAGE into WORK/image.tar, and leaves nothing outside WORK.
build_archive() {
  local image=$1 work=$2
  shift 2
  if docker info >/dev/null 2>&1; then
    docker build --tag "$image" "$@" >&2
    docker save --output "$work/image.tar" "$image"
    docker image rm "$image" >/dev/null
  else
    has buildah || apt_install buildah
    buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs build --quiet --pull-never \
      --isolation chroot --tag "docker-archive:$work/image.tar:$image" "$@" >/dev/null
  fi
}
