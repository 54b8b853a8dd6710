# shellcheck shell=bash
# PID 1 of the namespaces that lab.sh makes: starts the node's programs, and restarts the API server when it ends.
set -euo pipefail
(($$ == 1)) || { echo "this mounts over /run, so only hack/cluster may start it" >&2 && exit 2; }
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=lab.sh
source "$HACK/lib/lab.sh"

PKI=$STATE/pki

start() { "$@" >>"$LOGS/$1.log" 2>&1 & }

start_api() {
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $NODE_IP \
    --service-cluster-ip-range $SERVICE_CIDR --authorization-mode Node,RBAC --client-ca-file "$PKI/ca.crt" \
    --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
    --kubelet-client-certificate "$PKI/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$PKI/apiserver-kubelet-client.key" --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file "$PKI/sa.pub" --service-account-signing-key-file "$PKI/sa.key" \
    --audit-policy-file "$STATE/audit.yaml" --audit-log-path "$LOGS/audit.jsonl" \
    --audit-log-maxsize 100 --audit-log-maxbackup 2
  echo $! >"$STATE/api.pid"
}

mount --make-rshared /
# These paths are written whatever the configuration says, and must not outlive the cluster.
for folder in /run /var/log/containers /var/lib/cni /var/lib/kubelet; do
  mkdir -p $folder
  mount -t tmpfs tmpfs $folder
done
# The kubelet rewrites these machine-wide settings unless it reads its own values, so it is shown those.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  echo "${setting#*=}" >"/run/${setting//\//_}"
  mount --bind "/run/${setting//\//_}" "/proc/sys/${setting%=*}"
done

start containerd --config "$STATE/containerd.toml"
start etcd --data-dir "$STATE/etcd" --logger zap
start_api
wait_for "$LOGS" api_ready
start kube-controller-manager --kubeconfig "$STATE/controller-manager.conf" --leader-elect=false \
  --use-service-account-credentials --root-ca-file "$PKI/ca.crt" --service-account-private-key-file "$PKI/sa.key"
start kube-scheduler --kubeconfig "$STATE/scheduler.conf" --leader-elect=false
start kubelet --config "$STATE/kubelet.yaml" --kubeconfig "$STATE/kubelet.conf" --root-dir "$STATE/kubelet" \
  --cert-dir "$STATE/kubelet/pki" --hostname-override lab --node-ip $NODE_IP
start kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override lab --cluster-cidr $POD_CIDR \
  --conntrack-max-per-core 0 --oom-score-adj 0
start coredns -conf "$STATE/Corefile"

while :; do
  wait "$(<"$STATE/api.pid")" || true
  sleep 1
  start_api
done
