import { apiAddress } from './api-address/rules/api-address.ts';
import { apiserverRotation } from './control-plane/rules/apiserver-rotation.ts';
import { apiserviceAvailability } from './critical-objects/rules/apiservice-availability.ts';
import { controlPlaneBudget } from './control-plane/rules/control-plane-budget.ts';
import { endpointWithdrawal } from './pods/rules/endpoint-withdrawal.ts';
import { etcdDivergence } from './control-plane/rules/etcd-divergence.ts';
import { etcdMembership } from './control-plane/rules/etcd-membership.ts';
import { etcdQuorum } from './control-plane/rules/etcd-quorum.ts';
import { lastBackend } from './pods/rules/last-backend.ts';
import { protectedObject } from './critical-objects/rules/protected-object.ts';
import { rolloutPreflight } from './control-plane/rules/rollout-preflight.ts';
import type { Rule } from '../engine/rule.ts';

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
