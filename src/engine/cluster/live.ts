import { InputError } from '../../base/errors.ts';
import { within } from '../../base/waiting.ts';
import { loadConfig } from '../../config/load.ts';
import { KubeClient } from '../../kube/api/client.ts';
import { hasStatus, ignoring } from '../../kube/api/errors.ts';
import { type ClusterFlags, findCluster } from '../../kube/api/kubeconfig.ts';
import { list } from '../../kube/api/list.ts';
import { keepToOneCluster } from '../../kube/api/one-cluster.ts';
import { pathTo } from '../../kube/api/paths.ts';
import { type Kind, KINDS } from '../../kube/kinds.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import { snapshot } from '../../kube/read.ts';
import type { Store } from '../../kube/store.ts';
import type { Target } from '../../kube/target.ts';
import { connect, type Connection } from '../connect.ts';
import { configSchemaOf, type Features, watchesOf } from '../features.ts';
import { surveyGuard } from '../installation/gatherer.ts';
import type { Absence, Note, OpenCluster, OpenFlags } from './cluster.ts';
import { installedConfig } from './installed-config.ts';

const SURVEY_MS = 60_000;
const QUESTION_MS = 30_000;

export interface LiveCluster extends OpenCluster {
  client: KubeClient;
}

/** With the installed guard's settings, unless --config is given. */
export async function connectAsInstalled(flags: OpenFlags, features: Features, note: Note): Promise<Connection> {
  let config = await loadConfig(configSchemaOf(features), flags.config);
  const connection = connect(flags, features, () => config);
  try {
    await reach(connection.client);
    await keepToOneCluster(connection.client);
    if (flags.config === undefined) config = await installedConfig(connection.client, features, note, flags.namespace);
    return connection;
  } catch (error) {
    connection.close();
    throw error;
  }
}

export async function openLive(flags: OpenFlags, features: Features, note: Note): Promise<LiveCluster> {
  const connection = await connectAsInstalled(flags, features, note);
  const config = connection.config();
  const { client, gatherer, now } = connection;
  const read = async (whole: readonly Kind[] = []): Promise<Store> => {
    await reach(client);
    const objects = await snapshot(connection, (view) => [
      ...watchesOf(features, view, config).filter(({ kind }) => !whole.includes(kind)),
      ...whole.map((kind) => ({ kind })),
    ]);
    if (objects.scopes().every(({ kind }) => KINDS[kind].custom)) {
      const remedy = 'Bind the ClusterRole in manifests/optional/read-only.yaml';
      throw new InputError(`permission denied: this user may not list nodes, services or anything else. ${remedy}`);
    }
    return objects;
  };
  return {
    client,
    features,
    config,
    name: client.kubeConfig.currentContext,
    defaultNamespace: defaultNamespaceOf(client),
    now,
    read: () => read(),
    async look(question, objects) {
      const view = (objects ?? (await read())).fork();
      const ms = question.type === 'survey' ? SURVEY_MS : QUESTION_MS;
      await within(ms, undefined, (signal) => gatherer.gather(view, question, signal));
      return view;
    },
    async lookAtGuard(whole) {
      const view = await read(whole);
      await within(QUESTION_MS, undefined, (signal) => surveyGuard(connection, view, signal));
      return view;
    },
    explainAbsence: (target, objects) => explainAbsence(client, target, objects),
    close: () => connection.close(),
  };
}

/** For a command that needs neither the settings nor the rules. */
export async function withClient<T>(flags: ClusterFlags, work: (client: KubeClient) => Promise<T>): Promise<T> {
  const client = new KubeClient(findCluster(flags, process.env).kubeConfig, { patient: true });
  try {
    await reach(client);
    return await work(client);
  } finally {
    client.close();
  }
}

export function defaultNamespaceOf({ kubeConfig }: KubeClient): string {
  return kubeConfig.getContextObject(kubeConfig.currentContext)?.namespace ?? 'default';
}

/** One cheap request first, so that a dead address or a refused login is one quick line. */
export async function reach(client: KubeClient): Promise<void> {
  try {
    await client.get('/api');
  } catch (error) {
    // Any other refusal came from an API server, which may yet answer what matters.
    if (hasStatus(error, 403)) return;
    if (!hasStatus(error, 401)) throw error;
    const context = client.kubeConfig.currentContext;
    throw new InputError(
      `${client.server} refused the credentials of context "${context}" (401 Unauthorized): they may have expired`,
    );
  }
}

async function explainAbsence(client: KubeClient, { kind, namespace, name }: Target, objects: Store): Promise<Absence> {
  const names = (all: KubeObject[]): string[] =>
    all.map(({ metadata }) => [metadata.namespace, metadata.name].filter(Boolean).join('/'));
  const others = names(objects.list(kind));
  const forbidden = objects.gaps.some(({ what }) => what.startsWith(`${kind.toLowerCase()}s`));
  if (kind !== 'Pod') return { because: forbidden ? 'unread' : 'missing', others };
  // The view holds only the pods that the guard cares about.
  try {
    if (await client.get(pathTo('Pod', namespace, name)).catch(ignoring(404)))
      return { because: 'unprotected', others };
    return { because: 'missing', others: [...others, ...names((await list(client, { kind, namespace })).objects)] };
  } catch (error) {
    if (hasStatus(error, 403)) return { because: 'unread', others };
    throw error;
  }
}
