// Stands for the OAuth servers and the APIs of Anthropic and OpenAI. Refresh tokens rotate, and one
// that is used twice ends the login. Every secret that it issues has "real-secret" in it.
//
// It adds a line to `events` for each thing that happens. While the file `expire` holds a number, it
// waits for that many turns, and then rejects their access token.
const crypto = require('crypto'), fs = require('fs'), https = require('https');

const SCOPE = 'user:inference user:profile user:sessions:claude_code user:mcp_servers user:file_upload';
const ACCOUNT = { chatgpt_account_id: 'acct-1', chatgpt_plan_type: 'pro', chatgpt_user_id: 'user-1' };
const DONE = 'the-turn-is-done';

const note = event => fs.appendFileSync('events', event + '\n');
const base64 = value => Buffer.from(JSON.stringify(value)).toString('base64url');
let serial = 0, login = {}, waiting = [];
const secret = name => `real-secret-${name}-${++serial}-${crypto.randomBytes(12).toString('hex')}`;

function rotate(isOpenAi, scope) {
  if (isOpenAi) {
    const claims = { email: 'me@a.test', exp: Math.floor(Date.now() / 1000) + 864000, 'https://api.openai.com/auth': ACCOUNT };
    const jwt = name => `${base64({ alg: 'RS256' })}.${base64(claims)}.${secret(name)}`;
    return login = { access_token: jwt('access'), id_token: jwt('id'), refresh_token: secret('refresh') };
  }
  return login = {
    token_type: 'Bearer', access_token: secret('access'), refresh_token: secret('refresh'), expires_in: 28800, scope,
    account: { uuid: 'account-1', email_address: 'me@a.test' }, organization: { uuid: 'org-1', name: 'Org' },
  };
}

function issue(fields, isOpenAi) {
  if (fields.grant_type === 'authorization_code') {
    note('signed in');
    return [200, rotate(isOpenAi, fields.code === 'console' ? 'org:create_api_key user:profile' : SCOPE)];
  }
  if (fields.subject_token && fields.subject_token === login.id_token) {
    note('made a key');
    return [200, { access_token: secret('key') }];
  }
  if (fields.refresh_token && fields.refresh_token === login.refresh_token) {
    note('refreshed');
    return [200, rotate(isOpenAi, SCOPE)];
  }
  note('ended the login for a wrong token');
  login = {};
  return [400, { error: 'invalid_grant' }];
}

const hasLogin = ({ headers }) => headers.authorization === `Bearer ${login.access_token}`
  || (login.key !== undefined && headers['x-api-key'] === login.key);

// Whether a request for a turn is to be answered.
async function admit(request) {
  if (hasLogin(request) && fs.existsSync('expire')) {
    await new Promise(resolve => {
      if (waiting.push(resolve) < Number(fs.readFileSync('expire', 'utf8'))) return;
      fs.rmSync('expire');
      login = { ...login, access_token: 'expired' };
      for (const wake of waiting.splice(0)) wake();
    });
  }
  return hasLogin(request);
}

// The model's answer repeats the request's secret, which the proxy must mask.
const textFor = ({ headers }) => `${DONE} ${headers.authorization ?? headers['x-api-key']}`;

const openAiEvents = text => [
  { type: 'response.created', response: { id: 'r' } },
  { type: 'response.output_item.done', item: { type: 'message', role: 'assistant', id: 'm', content: [{ type: 'output_text', text }] } },
  { type: 'response.completed', response: { id: 'r' } },
];
const anthropicEvents = text => [
  { type: 'message_start', message: { id: 'm', type: 'message', role: 'assistant', model: 'm', content: [], usage: { input_tokens: 1, output_tokens: 1 } } },
  { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
  { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } },
  { type: 'content_block_stop', index: 0 },
  { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 1 } },
  { type: 'message_stop' },
];

async function answer(request, body) {
  const path = request.url.split('?')[0];
  const fields = () => body.startsWith('{') ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
  if (path.endsWith('/oauth/token')) return issue(fields(), path === '/oauth/token');
  if (path.endsWith('/revoke')) {
    note(fields().token === login.refresh_token ? 'revoked' : 'was asked to revoke a wrong token');
    return [200, {}];
  }
  if (path.endsWith('/hello')) return [200, {}];
  const isTurn = path === '/v1/messages' || path.endsWith('/responses');
  if (isTurn && await admit(request)) {
    return [200, (path === '/v1/messages' ? anthropicEvents : openAiEvents)(textFor(request))];
  }
  if (path.endsWith('/accounts/check')) {
    const account = { id: 'acct-1', plan_type: 'pro', structure: 'personal', workspace_backend_origin: 'https://chatgpt.com', account_routing_override: 'NO_CONSTRAINT' };
    return [200, { accounts: [account], account_ordering: ['acct-1'], default_account_id: 'acct-1' }];
  }
  if (!isTurn && !path.startsWith('/api/oauth/')) return [404, {}];
  if (!hasLogin(request)) return [401, { type: 'error', error: { type: 'authentication_error', message: 'expired' } }];
  if (path.endsWith('/profile')) {
    return [200, { account: { uuid: 'account-1', email: 'me@a.test' }, organization: { uuid: 'org-1', organization_type: 'claude_max' } }];
  }
  if (path.endsWith('/roles')) return [200, { organization_role: 'admin', organization_name: 'Org' }];
  if (path.endsWith('/create_api_key')) {
    note('made a key');
    return [200, { raw_key: login.key = secret('key') }];
  }
  return [404, {}];
}

const server = https.createServer({ key: fs.readFileSync('key.pem'), cert: fs.readFileSync('cert.pem') }, async (request, response) => {
  let body = '';
  for await (const chunk of request) body += chunk;
  if ((JSON.stringify(request.headers) + body).includes('airlock-login-')) note(`got a stand-in at ${request.url}`);
  const [status, value] = await answer(request, body);
  if (!Array.isArray(value)) return response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
  response.writeHead(status, { 'content-type': 'text/event-stream' });
  response.end(value.map(event => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''));
});

// Codex has its turns over a WebSocket.
server.on('upgrade', async (request, socket) => {
  socket.on('error', () => socket.destroy());
  if (!await admit(request)) return socket.end('HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n');
  const key = request.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';
  const accept = crypto.createHash('sha1').update(key).digest('base64');
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  let pending = Buffer.alloc(0);
  socket.on('data', chunk => {
    pending = Buffer.concat([pending, chunk]);
    for (let frame; frame = readFrame(pending); pending = pending.subarray(frame.size)) {
      if (frame.opcode === 8) return socket.end();
      if (frame.opcode !== 1) continue;
      const events = openAiEvents(textFor(request));
      if (frame.text.includes('"generate":false')) events.splice(1, 1);
      for (const event of events) writeFrame(socket, Buffer.from(JSON.stringify(event)));
    }
  });
});

function readFrame(bytes) {
  const short = bytes[1] & 127;
  const start = 6 + ({ 126: 2, 127: 8 }[short] ?? 0);
  if (bytes.length < start) return null;
  const length = short < 126 ? short : short === 126 ? bytes.readUInt16BE(2) : Number(bytes.readBigUInt64BE(2));
  if (bytes.length < start + length) return null;
  const text = bytes.subarray(start, start + length).map((byte, index) => byte ^ bytes[start - 4 + index % 4]);
  return { opcode: bytes[0] & 15, text: text.toString(), size: start + length };
}

function writeFrame(socket, payload) {
  const length = payload.length < 126 ? [payload.length] : [126, payload.length >> 8, payload.length & 255];
  socket.write(Buffer.concat([Buffer.from([0x81, ...length]), payload]));
}

fs.writeFileSync('events', '');
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
