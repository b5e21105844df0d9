# The server opens no connection, so it may open none.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shardplan
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: shardplan
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              shardplan-client: "true"
      ports:
        - port: grpc
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
