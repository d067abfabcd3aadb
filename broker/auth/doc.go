// Package auth verifies the credentials that clients present, and says what they may do.
//
// A node has one Verifier, and each connection or request has its own Credentials. Whatever a client
// presents becomes a claim: a key of an access rule, for a scope, until a time. A claim stores no
// rights. They are read from the rule at every check, so a revoked key stops working at once.
//
// Every check of a right is a method of Credentials whose name says whether it waits for a barrier.
package auth
