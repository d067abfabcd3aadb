// How a namespace is reached, worked out from how this page reached default.

/** @import { Namespace } from "./types.js" */

/** It is undefined where the page was opened by an IP address, before which no name can be put. @param {Namespace} namespace */
function hostOf({ name, hosts }) {
  const { hostname } = location;
  if (hosts.length > 0) return hosts[0];
  if (/^(127\.[\d.]+|\[::1\])$/.test(hostname)) return `${name}.localhost`;
  return /^([\d.]+|\[.*\])$/.test(hostname) ? undefined : `${name}.${hostname.replace(/^default\./, "")}`;
}

const port = () => (location.port ? `:${location.port}` : "");

/** @param {Namespace} namespace */
export const originOf = (namespace) => hostOf(namespace) && `${location.protocol}//${hostOf(namespace)}${port()}`;

/** @param {Namespace} namespace @param {string} key */
export const connectionStringOf = (namespace, key) =>
  `Endpoint=sb://${hostOf(namespace) ?? namespace.name}${port()};SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=${key}`
  + (location.protocol === "http:" ? ";UseDevelopmentEmulator=true" : "");
