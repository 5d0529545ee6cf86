# Generated from the chart by `npm run manifests`. Do not edit.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-interlock
  namespace: "kube-interlock"
  labels:
    app.kubernetes.io/name: kube-interlock
    app.kubernetes.io/instance: "kube-interlock"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-interlock
      app.kubernetes.io/component: guard
  template:
    metadata:
      labels:
        app.kubernetes.io/component: guard
        app.kubernetes.io/name: kube-interlock
    spec:
      serviceAccountName: kube-interlock
      priorityClassName: kube-interlock
      dnsPolicy: Default
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            weight: 100
      # After SIGTERM a replica serves until it is unrouted.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        # Unlike anti-affinity, this still schedules every replica when only one host is left.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kube-interlock
              app.kubernetes.io/component: guard
      containers:
        - name: guard
          args:
            - serve
            - --config=/etc/kube-interlock/config/config.yaml
          image: "kube-interlock:0.2.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: webhook
              containerPort: 8443
            - name: ops
              containerPort: 8080
          startupProbe:
            httpGet:
              path: /livez
              port: ops
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /livez
              port: ops
            periodSeconds: 10
            timeoutSeconds: 5
          # A hung replica costs each review its timeout, so it is unrouted quickly.
          readinessProbe:
            httpGet:
              path: /readyz
              port: ops
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
          # Whole folders: the kubelet never updates a subPath.
          volumeMounts:
            - name: config
              mountPath: /etc/kube-interlock/config
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: kube-interlock-config
