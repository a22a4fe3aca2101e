import { execaSync } from 'execa';

/** Tests run the built CLI and plugins, so a stale build would test old code. */
export default function setup() {
  execaSync('npm', ['run', '--silent', 'build'], { stdio: 'inherit' });
}
