// What a host of each Kubernetes release needs, all of it from upstream's source or conda-forge:
//   VERSION/bin/, VERSION/control-plane/   kubeadm and the kubelet, and the images of the static pods
//   all/                                   what an upgrade starts on old hosts too, of every release
import { join } from 'node:path';
import { cached } from '../../cache.ts';
import { goPrograms } from '../../go.ts';
import { kubernetesRelease } from '../../programs.ts';
import { KUBEADM_REPOSITORY, RELEASES } from '../layout.ts';
import { call } from './call.ts';
import { controlPlaneImages, corednsImage, type Image, packImages, proxyImage } from './images.ts';

/** Returns the folder of each release's etcd. */
export function buildEtcds(): Map<string, string> {
  const etcd = { etcd: 'go.etcd.io/etcd/server/v3', etcdctl: 'go.etcd.io/etcd/etcdctl/v3' };
  return new Map(Object.entries(RELEASES).map(([version, { etcdModule }]) => [version, goPrograms(etcdModule, etcd)]));
}

export function releasesFolder(): string {
  const etcds = buildEtcds();
  const images: Record<string, Image> = {};
  for (const [version, { etcdTag, corednsTag, pauseTag }] of Object.entries(RELEASES)) {
    const pathOf = (program: string): string => programOf(version, program);
    const etcd = { tag: etcdTag, folder: etcds.get(version) ?? '' };
    images[`all/kube-proxy-${version}`] = proxyImage(version, pathOf('kube-proxy'));
    images[`all/coredns-${version}`] = corednsImage(corednsTag);
    // Before an upgrade, kubeadm runs `pause -v` as a Job, which must end.
    images[`all/pause-${version}`] = { name: `${KUBEADM_REPOSITORY}/pause:${pauseTag}`, entrypoint: ['sh', '-c', ':'] };
    for (const [path, image] of Object.entries(controlPlaneImages(version, pathOf, etcd))) {
      images[`${version}/${path}`] = image;
    }
  }
  return cached('cluster-releases', images, (folder) => {
    packImages(images, folder);
    for (const version of Object.keys(RELEASES)) {
      const onHosts = ['kubeadm', 'kubelet'].map((program) => programOf(version, program));
      call('install', ['-D', '-t', join(folder, version, 'bin'), ...onHosts]);
    }
  });
}

function programOf(version: string, program: string): string {
  return join(kubernetesRelease(version.slice(1)), program);
}
