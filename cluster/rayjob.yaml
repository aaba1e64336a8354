# A sweep on Kubernetes, for KubeRay 1.6 or later. This file has never been run: its fields were checked
# against KubeRay's API reference only. It needs:
# - The image of cluster/Dockerfile, pushed where the nodes can pull it. Put its full name below, with its tag:
#   an image without a tag is pulled at every start.
# - The volume claims endo-data, as ReadOnlyMany or ReadWriteMany, and endo-sweeps, as ReadWriteMany.
#   Pods on several nodes mount both.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: endo-tuner
spec:
  # Each retry gets a new cluster, and resumes from the shared folder.
  backoffLimit: 10
  shutdownAfterJobFinishes: true
  entrypoint: >-
    bash -c 'if [ -e /sweeps/fast/sweep.yaml ];
    then exec tuner resume /sweeps/fast --address 127.0.0.1:6379 --gpus-per-worker 1;
    else exec tuner sweep lmspec-fast --data /data/Endo4IE --out /sweeps/fast --address 127.0.0.1:6379 --gpus-per-worker 1;
    fi'
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &user {runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: ray-head
              image: &image endo-tuner:0.4.0
              env: &environment
                - {name: TUNER_CACHE, value: /cache}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: &mounts
                - {name: data, mountPath: /data, readOnly: true}
                - {name: sweeps, mountPath: /sweeps}
                - {name: cache, mountPath: /cache}
          volumes: &volumes
            - {name: data, persistentVolumeClaim: {claimName: endo-data, readOnly: true}}
            - {name: sweeps, persistentVolumeClaim: {claimName: endo-sweeps}}
            - {name: cache, emptyDir: {}}
    workerGroupSpecs:
      - groupName: gpu
        # There is no autoscaling, so the job has this many workers from start to end.
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: ray-worker
                image: *image
                env: *environment
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
                volumeMounts: *mounts
            volumes: *volumes
