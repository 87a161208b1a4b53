# One flow on eight GPUs, by the Dask operator: kubectl apply -f kubernetes.yaml
# The image has outcore[gpu,s3]. The secret `s3` has AWS_ENDPOINT_URL and the keys.
# If the flow's pod is evicted, it is restarted and resumes.
# There is no TLS: whatever reaches the scheduler or a worker can run code there. The policy admits
# only this job's pods, provided that your network plugin enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rank
spec:
  podSelector: {matchLabels: {dask.org/cluster-name: rank}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {dask.org/cluster-name: rank}}}]
---
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: rank
spec:
  job:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: flow
          image: &image outcore:latest
          envFrom: &keys [{secretRef: {name: s3}}]
          command: [python, -c]
          args:
            - |
              from distributed import Client
              from outcore import flows
              with Client() as client:  # the operator sets DASK_SCHEDULER_ADDRESS
                  client.wait_for_workers(8)
                  flows.pagerank("s3://bucket/graph.zarr", "s3://bucket/ranks/", device="gpu")
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          containers:
            - name: worker
              image: *image
              envFrom: *keys
              args: [dask, cuda, worker, --name, $(DASK_WORKER_NAME), --memory-limit, "0"]
              resources:
                limits: {nvidia.com/gpu: "1", cpu: "16", memory: 128Gi}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --dashboard-address, "127.0.0.1:8787"]
              ports: [{name: tcp-comm, containerPort: 8786}]
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: rank, dask.org/component: scheduler}
          ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm}]
