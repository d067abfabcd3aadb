// Package auth verifies the credentials that clients present, and says what they may do.
//
// A node has one Verifier, and each connection or request has its own Credentials. Whatever a client
// presents becomes a claim: a key of an access rule, or a principal that an issuer has vouched for, until a time.
// A claim stores no rights. They are read from the rule or the roles at every check, so a revocation counts at once.
//
// Every check of a right is a method of Credentials whose name says whether it waits for a barrier.
package auth
