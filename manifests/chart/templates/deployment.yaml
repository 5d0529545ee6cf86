{{- $certificate := .Values.certificate.certManager.enabled | ternary "kube-interlock-tls" .Values.certificate.secretName }}
{{- $secrets := dict "tls" $certificate "etcd" .Values.etcd.secretName -}}
apiVersion: apps/v1
kind: Deployment
{{ include "interlock.metadata" (list $ "kube-interlock" .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "interlock.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- mustMergeOverwrite (deepCopy .Values.podLabels) (include "interlock.selector" . | fromYaml) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "interlock.pod" . | nindent 6 }}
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
              {{- include "interlock.selector" . | nindent 14 }}
      containers:
        - name: guard
          args:
            - serve
            - --config=/etc/kube-interlock/config/config.yaml
            {{- if $certificate }}
            - --cert-dir=/etc/kube-interlock/tls
            {{- end }}
          {{- include "interlock.container" . | nindent 10 }}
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
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - name: {{ $volume }}
              mountPath: /etc/kube-interlock/{{ $volume }}
              readOnly: true
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: kube-interlock-config
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
