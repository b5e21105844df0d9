# One address. Each connection stays with one replica.
apiVersion: v1
kind: Service
metadata:
  name: shardplan
spec:
  selector:
    app.kubernetes.io/name: shardplan
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
---
# An address for each ready replica, for clients that balance their calls.
apiVersion: v1
kind: Service
metadata:
  name: shardplan-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: shardplan
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
