import type { KubeClient } from '../../kube/api/client.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { apiPath, pathTo } from '../../kube/api/paths.ts';
import { GUARD_NAME, HOME_NAMESPACE } from '../../kube/marks.ts';
import type { Match } from '../../kube/match.ts';

/** What the guard keeps in its own namespace. */
export const IDENTITY_SECRET = `${GUARD_NAME}-identity`;
export const LEADER_LEASE = `${GUARD_NAME}-leader`;
export const SETTINGS_CONFIG_MAP = `${GUARD_NAME}-config`;
export const STATE_CONFIG_MAP = `${GUARD_NAME}-state`;

/** On the leader's Lease, for `check`. */
export const SELF_TEST_RESULT = 'kube-interlock.dev/self-test';
/** As JSON, by rule. */
export const MODES_IN_FORCE = 'kube-interlock.dev/modes';
/** As JSON: the namespaces that have Clusters, and whose Secrets the guard may not read. */
export const UNREADABLE_SECRETS = 'kube-interlock.dev/unreadable-secrets';
export const CERTIFICATE_EXPIRES = 'kube-interlock.dev/certificate-expires';

export type Phase = Match['phase'];
export const PHASES = ['validate', 'mutate'] as const;
export const CONFIGURATION_KINDS = {
  validate: 'ValidatingWebhookConfiguration',
  mutate: 'MutatingWebhookConfiguration',
} as const;

export interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

/** A webhook as the API server stores it. Its `clientConfig` holds the secret path: never log it. */
export interface Webhook {
  name: string;
  clientConfig: {
    caBundle?: string;
    url?: string;
    service?: { namespace: string; name: string; port: number; path: string };
  };
  namespaceSelector?: Selector;
  [field: string]: unknown;
}

export interface Registration {
  metadata: { name: string; resourceVersion?: string; annotations?: Record<string, string> };
  webhooks?: Webhook[];
}

export function registrationPath(phase: Phase): string {
  return pathTo(CONFIGURATION_KINDS[phase], undefined, GUARD_NAME);
}

export function secretPath(namespace: string, name?: string): string {
  return apiPath('v1', 'secrets', namespace, name);
}

export function readRegistration(
  client: KubeClient,
  phase: Phase,
  signal?: AbortSignal,
): Promise<Registration | undefined> {
  return client.get<Registration>(registrationPath(phase), { signal }).catch(ignoring(404));
}

export function homeOf(registrations: readonly (Registration | undefined)[]): string | undefined {
  return registrations.map((found) => found?.metadata.annotations?.[HOME_NAMESPACE]).find(Boolean);
}
