# shellcheck shell=bash
# The cluster as a Docker container, made by kind.

NAME=weir
NODE=$NAME-control-plane
export KUBECONFIG=$CACHE/kind.conf

running() { [[ $(docker inspect --format '{{.State.Running}}' $NODE 2>/dev/null) == true ]]; }

up() {
  need_kubectl
  need_helm
  mkdir -p "$CACHE"
  if ! running; then
    down
    kind create cluster --name $NAME --wait 3m
    docker pull busybox:stable
    docker tag busybox:stable lab.local/busybox:latest
    kind load docker-image --name $NAME lab.local/busybox:latest
  fi
  kind export kubeconfig --name $NAME
}

# Fails where Docker runs in a virtual machine, because the gateway is then not an address of this machine.
host_address() {
  local gateway
  gateway=$(docker inspect --format '{{.NetworkSettings.Networks.kind.Gateway}}' $NODE)
  ip -brief address 2>/dev/null | grep -F " $gateway/" >/dev/null && echo "$gateway"
}

on_node() { docker exec $NODE "$@"; }
load() { kind load image-archive --name $NAME "$1" >&2; }
unload() { docker exec $NODE crictl rmi "$1" >&2; }

restart_api() {
  docker exec $NODE sh -c 'crictl stop --timeout 0 $(crictl ps --quiet --name kube-apiserver)' >&2
  wait_for "docker logs $NODE" kubectl get --raw /readyz --request-timeout 5s
}

down() { kind delete cluster --name $NAME >&2; }
