// URLs. The review page's parameters are in the fragment, which browsers never send to a server.

export const readUrlParameters = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// Return the query string of the non-empty values in `parameters`.
export function encodeParameters(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
}

// Set the current URL's parameters, without a navigation.
export function replaceUrlParameters(parameters) {
  const fragment = encodeParameters(parameters);
  history.replaceState(null, "", location.pathname + (fragment && `#${fragment}`));
}

export const buildViewUrl = (view, filters = {}) => `./#${encodeParameters({ view, ...filters })}`;
export const buildStoryUrl = ({ story }) => buildViewUrl("flagged", { story });
export const buildClaimUrl = (claimId) => buildViewUrl("flagged", { claim: claimId });
