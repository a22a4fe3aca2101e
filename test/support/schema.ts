import v1 from '@agentclientprotocol/sdk/schema/v1/schema.json' with { type: 'json' };
import v1Unstable from '@agentclientprotocol/sdk/schema/v1/schema.unstable.json' with { type: 'json' };
import v2 from '@agentclientprotocol/sdk/schema/v2/schema.json' with { type: 'json' };
import v2Unstable from '@agentclientprotocol/sdk/schema/v2/schema.unstable.json' with { type: 'json' };
import Ajv from 'ajv/dist/2020.js';

const ajv = new Ajv({ strict: false, validateFormats: false });
const schemas = { 1: v1, 2: v2, '1-unstable': v1Unstable, '2-unstable': v2Unstable };

function validateMethodBody(version, method, isResponse, body) {
  const schema = schemas[version];
  const name = Object.keys(schema.$defs).find(
    (key) => schema.$defs[key]['x-method'] === method && key.endsWith('Response') === isResponse,
  );
  // Extension methods have no schema.
  if (!method || !name) return [];
  return validateDefinition(version, name, body);
}

function validateDefinition(version, name, body) {
  if (!ajv.schemas[`acp${version}`]) ajv.addSchema(schemas[version], `acp${version}`);
  const validate = ajv.getSchema(`acp${version}#/$defs/${name}`);
  return validate(body)
    ? []
    : [`${name} ${JSON.stringify(body).slice(0, 500)}: ${ajv.errorsText(validate.errors).slice(0, 500)}`];
}

/** Returns the ACP schema violations of an agent's `message`. A response needs `requestMethod`. */
export function findSchemaErrors(message, requestMethod, version = 1) {
  if (message.jsonrpc !== '2.0') return [`not JSON-RPC: ${JSON.stringify(message)}`];
  // Only the unstable schemas have this kind, which a v1 client receives only if it opts in.
  if (message.params?.update?.sessionUpdate === 'token_usage') version = `${version}-unstable`;
  if (message.method) return validateMethodBody(version, message.method, false, message.params);
  return message.error
    ? validateDefinition(version, 'Error', message.error)
    : validateMethodBody(version, requestMethod, true, message.result);
}
