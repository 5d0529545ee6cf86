import protobuf from 'protobufjs';

/** The parts of etcd's v3 API that the guard uses. Only the field numbers and types reach the wire. */
const DEFINITIONS = `
syntax = "proto3";
message Header { uint64 clusterId = 1; uint64 memberId = 2; int64 revision = 3; }
message Member { uint64 id = 1; string name = 2; repeated string peerUrls = 3; repeated string clientUrls = 4; bool learner = 5; }
message Empty {}
message MemberList { repeated Member members = 2; }
message Status { Header header = 1; string version = 2; int64 dbSize = 3; uint64 leader = 4; uint64 appliedIndex = 7; repeated string errors = 8; int64 dbSizeInUse = 9; bool learner = 10; int64 dbSizeQuota = 12; }
message AtRevision { int64 revision = 1; }
message Hash { uint32 hash = 2; int64 compactRevision = 3; }
message Range { string key = 1; int64 revision = 4; bool countOnly = 9; }
message Entry { string value = 5; }
message Entries { repeated Entry entries = 2; }
message Heir { uint64 id = 1; }
`;

/** A 64-bit number is a decimal string. */
export interface Methods {
  memberList: {
    request: object;
    response: { members: { id: string; name: string; peerUrls: string[]; clientUrls: string[]; learner: boolean }[] };
  };
  status: {
    request: object;
    response: {
      header: { clusterId: string; memberId: string; revision: string };
      version: string;
      leader: string;
      appliedIndex: string;
      errors: string[];
      dbSize: string;
      dbSizeInUse: string;
      dbSizeQuota: string;
      learner: boolean;
    };
  };
  hashKv: { request: { revision: number }; response: { hash: number; compactRevision: string } };
  range: {
    request: { key: string; revision?: number; countOnly?: boolean };
    response: { entries: { value: string }[] };
  };
  moveLeader: { request: { id: string }; response: object };
}

const METHODS: Record<keyof Methods, [path: string, request: string, response: string]> = {
  memberList: ['Cluster/MemberList', 'Empty', 'MemberList'],
  status: ['Maintenance/Status', 'Empty', 'Status'],
  hashKv: ['Maintenance/HashKV', 'AtRevision', 'Hash'],
  range: ['KV/Range', 'Range', 'Entries'],
  moveLeader: ['Maintenance/MoveLeader', 'Heir', 'Empty'],
};

const MESSAGES = protobuf.parse(DEFINITIONS).root;

export interface Codec<M extends keyof Methods> {
  path: string;
  encode: (request: Methods[M]['request']) => Buffer;
  decode: (bytes: Buffer) => Methods[M]['response'];
}

export function codecOf<M extends keyof Methods>(method: M): Codec<M> {
  const [path, requestName, responseName] = METHODS[method];
  const [request, response] = [MESSAGES.lookupType(requestName), MESSAGES.lookupType(responseName)];
  return {
    path: `/etcdserverpb.${path}`,
    encode: (message) => Buffer.from(request.encode(request.fromObject(message)).finish()),
    decode: (bytes) => response.toObject(response.decode(bytes), { longs: String, defaults: true }),
  };
}
