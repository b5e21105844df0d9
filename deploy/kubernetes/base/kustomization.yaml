apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shardplan
labels:
  - pairs:
      app.kubernetes.io/name: shardplan
resources:
  - namespace.yaml
  - deployment.yaml
  - services.yaml
  - scaling.yaml
  - network-policy.yaml
images:
  # Name the image that you pushed.
  - name: shardplan
    newName: shardplan
    newTag: 0.1.0
