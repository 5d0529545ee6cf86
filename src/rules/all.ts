import { apiAddress } from '../features/api-address/rules/api-address.ts';
import { apiserverRotation } from '../features/control-plane/rules/apiserver-rotation.ts';
import { apiserviceAvailability } from '../features/critical-objects/rules/apiservice-availability.ts';
import { controlPlaneBudget } from '../features/control-plane/rules/control-plane-budget.ts';
import { endpointWithdrawal } from '../features/pods/rules/endpoint-withdrawal.ts';
import { etcdDivergence } from '../features/control-plane/rules/etcd-divergence.ts';
import { etcdMembership } from '../features/control-plane/rules/etcd-membership.ts';
import { etcdQuorum } from '../features/control-plane/rules/etcd-quorum.ts';
import { lastBackend } from '../features/pods/rules/last-backend.ts';
import { protectedObject } from '../features/critical-objects/rules/protected-object.ts';
import { rolloutPreflight } from '../features/control-plane/rules/rollout-preflight.ts';
import type { Rule } from './rule.ts';

export const RULES: readonly Rule[] = [
  endpointWithdrawal,
  lastBackend,
  etcdQuorum,
  etcdMembership,
  etcdDivergence,
  apiserverRotation,
  controlPlaneBudget,
  rolloutPreflight,
  apiAddress,
  protectedObject,
  apiserviceAvailability,
];
