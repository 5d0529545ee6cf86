import type { V1LocalObjectReference, V1Pod } from '@kubernetes/client-node';
import { InputError } from '../../base/errors.ts';
import type { Settings } from '../../config/config.ts';
import type { Runtime } from '../../engine/feature.ts';
import type { KubeClient } from '../../kube/api/client.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { pathTo } from '../../kube/api/paths.ts';
import type { ClusterView } from '../../kube/view.ts';
import { replicasIn } from './guard-pods/wanted.ts';
import { controlPlaneSettingsIn } from './settings.ts';

/** What the pods that the guard makes run. All but `image` holds only in the guard's own namespace. */
export interface Image {
  image: string;
  imagePullPolicy?: string;
  imagePullSecrets?: V1LocalObjectReference[];
  priorityClassName?: string;
}

export async function helperImage({ config, client, namespace, podName }: Runtime): Promise<Image> {
  const own = await client.get<V1Pod>(pathTo('Pod', namespace, podName)).catch(ignoring(403, 404));
  const { containers: [container] = [], imagePullSecrets, priorityClassName } = own?.spec ?? {};
  const image = controlPlaneSettingsIn(config()).helperImage ?? container?.image;
  if (!image) throw new Error("the guard's own image is not known: set controlPlane.helperImage");
  return { image, imagePullPolicy: container?.imagePullPolicy, imagePullSecrets, priorityClassName };
}

/** For the pods that a command makes. */
export function imageForCommand(view: ClusterView, settings: Settings, asked: string | undefined): string {
  const image = asked ?? controlPlaneSettingsIn(settings).helperImage ?? replicasIn(view)[0]?.spec.containers[0]?.image;
  if (!image)
    throw new InputError("no guard runs here to take the image from. Pass --image, with this product's image");
  return image;
}

/** One of the guard's pods, if any runs, with the pull secrets that the view does not keep. */
export async function readGuardPod(client: KubeClient, view: ClusterView): Promise<V1Pod | undefined> {
  const [replica] = replicasIn(view);
  if (!replica) return undefined;
  const { namespace, name } = replica.metadata;
  return client.get<V1Pod>(pathTo('Pod', namespace, name)).catch(ignoring(404));
}
