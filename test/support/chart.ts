import { parse } from 'yaml';
import { renderChart } from '../../scripts/chart.ts';

/** Values that turn on every template of the chart. */
export const EVERY_OPTION = {
  createNamespace: true,
  certificate: { certManager: { enabled: true } },
  workloadClusters: { enabled: true, repairKubeconfigs: true },
  etcd: { secretName: 'etcd-client' },
  readers: [{ kind: 'Group', name: 'on-call' }],
  imagePullSecrets: [{ name: 'pull' }],
  podAnnotations: { team: 'platform' },
  podLabels: { team: 'platform' },
  podSecurityContext: { runAsUser: 1000 },
  extraEnv: [{ name: 'TZ', value: 'UTC' }],
  extraVolumes: [{ name: 'callers', configMap: { name: 'callers' } }],
  extraVolumeMounts: [{ name: 'callers', mountPath: '/etc/callers' }],
  networkPolicy: {
    webhookFrom: [{ ipBlock: { cidr: '192.0.2.0/24' } }],
    egress: [{ ports: [{ port: 6443 }] }],
  },
  monitoring: {
    serviceMonitor: { enabled: true, labels: { release: 'prometheus' } },
    alerts: { enabled: true, labels: { release: 'prometheus' } },
    dashboard: { enabled: true },
  },
};

export function objectsOf(values, namespace) {
  return [...renderChart(values, namespace).values()].flat().map((document) => parse(document));
}
