# Needs the secret shardplan-tls, with tls.crt, tls.key and ca.crt, as cert-manager writes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target:
      kind: Deployment
      name: shardplan
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls_cert=/tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls_key=/tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls_client_ca=/tls/ca.crt
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: tls, mountPath: /tls, readOnly: true}]
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: tls, secret: {secretName: shardplan-tls}}]
