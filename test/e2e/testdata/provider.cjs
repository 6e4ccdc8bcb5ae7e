// Runs npm's oidc-provider on loopback with both flows and its own login pages, and prints the issuer.
// Anyone may log in as any address. The words "unverified" and "ops" in the address decide its claims.
// Each argument is one more redirect URI.
const { createServer } = require('node:http');
const { Provider } = require('oidc-provider');

const client = {
  grant_types: ['authorization_code', 'urn:ietf:params:oauth:grant-type:device_code'],
  response_types: ['code'],
  redirect_uris: ['http://localhost:8250/callback', ...process.argv.slice(2)],
};

const configuration = {
  clients: [
    { ...client, client_id: 'public', token_endpoint_auth_method: 'none' },
    { client_id: 'device', token_endpoint_auth_method: 'none', grant_types: client.grant_types.slice(1), response_types: [] },
    { ...client, client_id: 'confidential', client_secret: 'secret of the test' },
  ],
  features: { deviceFlow: { enabled: true } },
  claims: { openid: ['sub'], email: ['email', 'email_verified'], profile: ['name'], groups: ['groups'] },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({
      sub: id,
      email: id,
      email_verified: !id.includes('unverified'),
      groups: id.includes('ops') ? ["Ops' Team"] : [],
    }),
  }),
};

const server = createServer().listen(0, '127.0.0.1', () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  server.on('request', new Provider(issuer, configuration).callback());
  console.log(`issuer ${issuer} is ready`);
});
