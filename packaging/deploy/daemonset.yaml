# Puts the plugin in each GPU node's /opt/echelon/lib, and runs the agent there. Set the image and --etcd.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: echelon
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: echelon}
  # A job's hosts need the same release, so nodes must not be upgraded behind its back.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {app.kubernetes.io/name: echelon}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      runtimeClassName: nvidia  # It brings NVML. Leave it out where that runtime is the default.
      automountServiceAccountToken: false
      securityContext: {runAsUser: 0}
      initContainers:
        - name: install
          image: echelon:0.1.0
          command:
            - sh
            - -ec
            - |
              # Renamed into place, as running jobs have the old file mapped.
              install -m 755 /usr/lib/libnccl-net-echelon.so /host/lib/draft
              mv -f /host/lib/draft /host/lib/libnccl-net-echelon.so
              # Pods of any user write their metrics here.
              chmod 1777 /host/metrics
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plugin, mountPath: /host/lib}
            - {name: metrics, mountPath: /host/metrics}
      containers:
        - name: agent
          image: echelon:0.1.0
          # The pod's own host name is not in the topology.
          command: [echelon, agent, --etcd, "etcd1:2379,etcd2:2379,etcd3:2379", --host, $(NODE)]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # The agent must see every GPU, and a resource request would take them from the jobs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE, FOWNER]}  # To enter each user's folder.
          volumeMounts:
            - {name: shared, mountPath: /dev/shm}
      volumes:
        - {name: plugin, hostPath: {path: /opt/echelon/lib, type: DirectoryOrCreate}}
        - {name: metrics, hostPath: {path: /run/echelon-metrics, type: DirectoryOrCreate}}
        - {name: shared, hostPath: {path: /dev/shm, type: Directory}}
