# Set WTJAIL_IMAGE to an image of yours that has git, your toolchain and wtjail, and REPOSITORY_URL to what it clones:
#   envsubst < kubernetes.yml | kubectl apply -f -
apiVersion: batch/v1
kind: Job
metadata:
  name: jailed-tests
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: test
          image: ${WTJAIL_IMAGE}
          command: [sh, -ec]
          args:
            - |
              git clone --depth 1 "${REPOSITORY_URL}" /scratch/checkout
              cd /scratch/checkout
              exec wtjail --in-place --policy ci --net none --timeout 20m --fail-on-violation --report-fd 1 -- make test
          env:
            - {name: HOME, value: /scratch}
          securityContext:
            runAsUser: 65534
            runAsGroup: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
