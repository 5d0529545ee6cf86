import { apiAddress } from './api-address.ts';
import { apiserverRotation } from './apiserver-rotation.ts';
import { apiserviceAvailability } from './apiservice-availability.ts';
import { controlPlaneBudget } from './control-plane-budget.ts';
import { endpointWithdrawal } from '../features/pods/rules/endpoint-withdrawal.ts';
import { etcdDivergence } from './etcd-divergence.ts';
import { etcdMembership } from './etcd-membership.ts';
import { etcdQuorum } from './etcd-quorum.ts';
import { lastBackend } from '../features/pods/rules/last-backend.ts';
import { protectedObject } from './protected-object.ts';
import { rolloutPreflight } from './rollout-preflight.ts';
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
