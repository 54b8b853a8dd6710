# The chart with its default values, for `kubectl apply -k`. An overlay's `images` entry for `weir` sets the image
# of the controller and of the executors.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../charts/weir/files
  - namespace.yaml
  - weir.yaml
configurations:
  - images.yaml
