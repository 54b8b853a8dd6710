# shellcheck shell=bash
# The cluster without Docker: etcd, the control plane, kubelet, containerd, kube-proxy and CoreDNS as plain
# processes in network, mount and PID namespaces of their own, so that ending one process ends them all.
#
# It has no route out. Pods reach each other, Services, and this machine at HOST_IP; images are loaded, never pulled.

STATE=/var/tmp/k8s-lab
LOGS=$STATE/log
NETNS=k8s-lab
NETWORK=10.213.0.0/16 HOST_IP=10.213.0.1 NODE_IP=10.213.0.2 POD_CIDR=10.213.8.0/22 SERVICE_CIDR=10.213.16.0/22
export KUBECONFIG=$STATE/admin.conf

running() { [[ -e $STATE/pid ]] && grep -qs kill-child "/proc/$(<"$STATE/pid")/cmdline"; }
host_address() { echo $HOST_IP; }
api_ready() { kubectl get --raw /readyz --request-timeout 5s; }
images() { ctr --address "$STATE/containerd.sock" --namespace k8s.io images "$@"; }

# Callers take turns, or one `up` would tear down another's half-built cluster.
lock() { exec 9>/run/$NETNS.lock && flock 9; }

up() {
  lock
  if running && [[ -e $STATE/ready ]]; then
    wait_for "$LOGS" api_ready
    return
  fi
  conda_install "$KUBERNETES_TOOLS" kubelet kubernetes-{server,node,client}=1.34 etcd coredns 9>&-
  need_helm 9>&-
  apt_install containerd runc containernetworking-plugins iptables iproute2 conntrack procps busybox-static buildah 9>&-
  remove
  mkdir -p "$LOGS"
  write_config >"$LOGS/setup.log"
  make_network
  # The caller's XDG_RUNTIME_DIR, TMPDIR and proxies name places that the node cannot reach.
  setsid env -i PATH="$PATH" CLUSTER_TOOLS="$KUBERNETES_TOOLS" \
    nsenter --net=/run/netns/$NETNS unshare --mount --pid --fork --kill-child --mount-proc \
    bash "$HACK/lib/lab-node.sh" </dev/null >"$LOGS/node.log" 2>&1 9>&- &
  echo $! >"$STATE/pid"
  wait_for "$LOGS" test -S "$STATE/containerd.sock"
  load_busybox lab.local/pause:latest '["/bin/sleep", "2147483647"]'
  load_busybox lab.local/busybox:latest '["/bin/sh"]'
  wait_for "$LOGS" kubectl wait node/lab --for condition=Ready --timeout 1s
  wait_for "$LOGS" kubectl get serviceaccount default
  touch "$STATE/ready"
}

down() {
  lock
  remove
}

remove() {
  if running; then
    local parent init
    parent=$(<"$STATE/pid")
    init=$(pgrep -P "$parent" || echo none)
    kill -KILL "$parent"
    wait_for "$LOGS" test ! -e "/proc/$init/ns/pid"
  fi
  ip link del lab-host 2>/dev/null || true
  ip netns del $NETNS 2>/dev/null || true
  find /sys/fs/cgroup/kubepods /sys/fs/cgroup/*/kubepods -depth -type d -delete 2>/dev/null || true
  rm -rf "$STATE"
}

# KILL, because on TERM the API server gives open watches a minute to finish.
restart_api() {
  lock
  nsenter --pid="/proc/$(<"$STATE/pid")/ns/pid_for_children" kill -KILL "$(<"$STATE/api.pid")"
  wait_for "$LOGS" api_ready
}

on_node() { nsenter --net=/run/netns/$NETNS "$@"; }
load() { images import "$1" >&2; }

# An image is also held under its id, which has the same digest.
unload() {
  images ls | awk -v image="$1" '{ digest[$1] = $3 }
    END { if (image in digest) for (name in digest) if (digest[name] == digest[image]) print name }' |
    while read -r name; do images rm "$name" >/dev/null; done
}

# load_busybox IMAGE ENTRYPOINT_JSON
load_busybox() {
  local work applet
  work=$(mktemp -dp "$STATE")
  install -D /bin/busybox "$work/rootfs/bin/busybox"
  install -d -m 1777 "$work/rootfs/tmp"
  for applet in $(/bin/busybox --list); do [[ $applet == busybox ]] || ln -s busybox "$work/rootfs/bin/$applet"; done
  printf 'FROM scratch\nCOPY rootfs/ /\nUSER 65532\nENTRYPOINT %s\n' "$2" >"$work/Dockerfile"
  build_archive "$1" "$work" "$work"
  load "$work/image.tar"
  rm -r "$work"
}

make_network() {
  # Outlives the cluster, so that a late client's packets never follow the default route.
  ip route replace unreachable $NETWORK
  ip netns add $NETNS
  ip link add lab-host type veth peer name eth0 netns $NETNS
  ip addr add $HOST_IP/30 dev lab-host
  ip link set lab-host up
  ip -n $NETNS addr add $NODE_IP/30 dev eth0
  ip -n $NETNS link set eth0 up
  ip -n $NETNS link set lo up
  # Service addresses need some route before kube-proxy rewrites them; this one leads nowhere.
  ip -n $NETNS link add nowhere type bridge
  ip -n $NETNS link set nowhere up
  ip -n $NETNS route add $SERVICE_CIDR dev nowhere src $NODE_IP
  ip route add $POD_CIDR via $NODE_IP
  ip route add $SERVICE_CIDR via $NODE_IP
}

write_config() {
  local common=(--apiserver-advertise-address "$NODE_IP" --cert-dir "$STATE/pki" --kubernetes-version v1.34.0)
  kubeadm init phase certs all "${common[@]}" --service-cidr $SERVICE_CIDR
  kubeadm init phase kubeconfig all "${common[@]}" --kubeconfig-dir "$STATE" --node-name lab
  mv "$STATE/super-admin.conf" "$KUBECONFIG"
  mkdir -p "$STATE/cni"
  cat >"$STATE/cni/10-lab.conflist" <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$POD_CIDR", "dataDir": "$STATE/ipam"}}]}
END
  cat >"$STATE/containerd.toml" <<END
version = 2
root = "$STATE/containerd"
grpc.address = "$STATE/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab.local/pause:latest"
restrict_oom_score_adj = true # root in a container often lacks CAP_SYS_RESOURCE
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$STATE/cni" }
END
  cat >"$STATE/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$STATE/containerd.sock
authentication: {x509: {clientCAFile: $STATE/pki/ca.crt}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: ""
podLogsDir: $STATE/pod-logs
maxPods: 250
oomScoreAdj: 0
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
END
  cat >"$STATE/Corefile" <<END
.:53 {
 bind $NODE_IP
 kubernetes cluster.local {
  kubeconfig $KUBECONFIG $(kubectl config current-context)
 }
}
END
  # Every request by a service account, from which benchmarks count the load on the API server.
  cat >"$STATE/audit.yaml" <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, userGroups: ["system:serviceaccounts"]}
END
}
