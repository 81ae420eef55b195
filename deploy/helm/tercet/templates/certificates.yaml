{{- if .Values.certManager.enabled }}
{{- $name := include "tercet.name" . -}}
# An authority of the cluster's own, since the peer port takes any certificate that it has signed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  labels: {{- include "tercet.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  labels: {{- include "tercet.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: Tercet {{ $name }} CA
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { name: {{ $name }}-self-signed }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  labels: {{- include "tercet.labels" . | nindent 4 }}
spec:
  ca: { secretName: {{ $name }}-ca }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-nodes
  labels: {{- include "tercet.labels" . | nindent 4 }}
spec:
  commonName: Tercet node
  secretName: {{ $name }}-nodes-tls
  dnsNames:
    - "*.{{ include "tercet.nodesDomain" . }}"
    - {{ include "tercet.host" . }}
    - {{ $name }}.{{ .Release.Namespace }}.svc
    - {{ $name }}.{{ .Release.Namespace }}
    - {{ $name }}
    # For `kubectl port-forward`.
    - localhost
    {{- range .Values.certManager.dnsNames }}
    - {{ . | quote }}
    {{- end }}
  usages: [digital signature, server auth, client auth]
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  issuerRef: { name: {{ $name }}-ca }
{{- end }}
