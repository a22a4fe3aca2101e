import { installSelectedDsh } from '../../fixtures/dsh/install.js';

export default async function setup(project) {
  project.provide('dsh', await installSelectedDsh());
}
