// Debian's nginx, with the same answers as the lab's own server. On SIGTERM it closes every connection at once.
import type { V1Container } from '@kubernetes/client-node';
import { INSIDE, NGINX_IMAGE } from '../layout.ts';
import { ANSWER_MS, PORTS, SLOW_ANSWER_MS } from './protocol.ts';

export const NGINX_CONFIG_FILE = `${INSIDE.shared}/nginx.conf`;

export const NGINX_CONFIG = `
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
load_module /usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
pid /tmp/nginx.pid;
events {}
http {
  access_log off;
  ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path /tmp/${kind};`).join(' ')}
  server {
    listen ${PORTS.http};
    location = /ready { echo $hostname; }
    location = /slow { echo_sleep ${SLOW_ANSWER_MS / 1000}; echo $hostname; }
    location / { echo_sleep ${ANSWER_MS / 1000}; echo $hostname; }
  }
}
stream {
  server { listen ${PORTS.udp} udp; return $hostname; }
}
`;

/** As root it would look for a user to become, and the image has none. */
export const NGINX_CONTAINER: Partial<V1Container> = {
  image: NGINX_IMAGE,
  command: ['nginx', '-e', 'stderr', '-c', NGINX_CONFIG_FILE],
  securityContext: { runAsUser: 1000, runAsGroup: 1000 },
};
