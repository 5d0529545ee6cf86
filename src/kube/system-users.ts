/** The user that one of kube-controller-manager's controllers acts as. */
export function controllerUser(name: string): string {
  return `system:serviceaccount:kube-system:${name}`;
}

/** Every controller has this one name where --use-service-account-credentials is off. */
export const CONTROLLER_MANAGER = 'system:kube-controller-manager';

/** They delete only what has lost its owner or its namespace. */
export const COLLECTORS = ['generic-garbage-collector', 'namespace-controller'].map(controllerUser);
