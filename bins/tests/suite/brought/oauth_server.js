// A vendor's OAuth server and API. Refresh tokens rotate, and one that is used twice ends its login.
// Every secret that it issues has REAL in it. Each request is a line in `requests.log`.
const fs = require('fs'), http2 = require('http2'), zlib = require('zlib');

let serial = 0;
const logins = [];
let held = null, onHeld = null;
const fault = {};

const base64 = value => Buffer.from(JSON.stringify(value)).toString('base64url');

function rotate(login) {
  const n = ++serial;
  const jwt = name => `${base64({ alg: 'RS256' })}.${base64({ sub: login.user })}.REAL-${name}-${n}`;
  login.spent.push(login.refresh);
  login.access = login.isCodex ? jwt('access') : `REAL-access-${n}`;
  login.refresh = `REAL-refresh-${n}`;
  login.id = login.isCodex ? jwt('id') : undefined;
  return { access_token: login.access, refresh_token: login.refresh, id_token: login.id, expires_in: 3600 };
}

function mintKey(login) {
  return login.key = `REAL-key-${++serial}-0123456789-ending-of-the-key`;
}

function issue(fields, isCodex) {
  if (fields.grant_type === 'authorization_code') {
    const login = { user: fields.code, isCodex, spent: [] };
    logins.push(login);
    return [200, rotate(login)];
  }
  if (fields.subject_token) {
    const login = logins.find(login => login.id === fields.subject_token);
    return login ? [200, { access_token: mintKey(login) }] : [400, { error: 'invalid_request' }];
  }
  const reused = logins.find(login => login.spent.includes(fields.refresh_token));
  if (reused) reused.isEnded = true;
  const login = logins.find(login => login.refresh === fields.refresh_token && !login.isEnded);
  if (!login) return [400, { error: 'invalid_grant' }];
  const kind = fault.next;
  delete fault.next;
  if (kind === 'json') return [500, { error: `with ${login.refresh}`, more: { access_token: 'REAL-stray-token' } }];
  if (kind === 'text') return [500, 'access_token=REAL-stray-token'];
  return [200, rotate(login)];
}

async function answer(request, fields) {
  const path = request.url;
  const secret = request.headers['x-api-key'] ?? request.headers.authorization?.replace('Bearer ', '');
  const login = secret && logins.find(it => !it.isEnded && [it.access, it.key].includes(secret));
  if (path.startsWith('/fault/')) return [200, fault.next = path.slice(7)];
  // After /hold, the next request for tokens waits for /release. /held answers once it is waiting.
  if (path === '/hold') {
    fault.arrived = new Promise(resolve => onHeld = resolve);
    return [200, ''];
  }
  if (path === '/held') return [200, await fault.arrived];
  if (path === '/release') return [200, held() ?? ''];
  if (path.endsWith('/revoke')) {
    for (const it of logins) it.isEnded ||= it.refresh === fields.token;
    return [200, {}];
  }
  if (path.endsWith('/oauth/token')) {
    const issued = issue(fields, path === '/oauth/token');
    if (onHeld) await new Promise(resolve => { held = resolve; onHeld(''); onHeld = null; });
    return issued;
  }
  if (path.endsWith('/echo')) return [200, `echo ${secret}`];
  if (!login) return [401, 'nobody'];
  return [200, path.includes('create_api_key') ? { raw_key: mintKey(login) } : login.user];
}

const options = { key: fs.readFileSync('key.pem'), cert: fs.readFileSync('cert.pem'), allowHTTP1: true };
const server = http2.createSecureServer(options, async (request, response) => {
  let body = '';
  for await (const chunk of request) body += chunk;
  const { authorization, 'x-api-key': key, 'x-other': other, host, ':authority': authority } = request.headers;
  fs.appendFileSync('requests.log', [(host ?? authority) + request.url, authorization, key, other, body].join(' ') + '\n');
  const fields = body.startsWith('{') ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
  const [status, value] = await answer(request, fields);
  if (typeof value === 'string') return response.writeHead(status).end(value + '\n');

  // It compresses unasked, answers in chunks, and repeats a token in a header.
  const bytes = zlib.gzipSync(JSON.stringify(value));
  response.writeHead(status, { 'content-encoding': 'gzip', 'x-token': value.refresh_token ?? 'none' });
  response.write(bytes.subarray(0, 20));
  response.end(bytes.subarray(20));
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
