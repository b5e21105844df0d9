apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shardplan
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: shardplan
  minReplicas: 3
  maxReplicas: 12
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 60
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shardplan
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: shardplan
