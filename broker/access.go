package broker

import (
	"context"
	"crypto/x509"
	"time"

	"raftbus/broker/auth/issuers"
	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// Access has the issuers, roles and quotas. Like every change to them it needs the Manage right
// on the whole namespace, so that the owner of a part cannot give anyone more than that part.
func (a Admin) Access(ctx context.Context) (model.Access, error) {
	namespace, err := a.Namespace(ctx)
	return namespace.Access, err
}

func (a Admin) changeAccess(ctx context.Context, command *fsm.ChangeAccess, action, target string, details ...any) error {
	if _, err := a.Access(ctx); err != nil {
		return err
	}
	if _, err := a.client.broker.change(ctx, command); err != nil {
		return err
	}
	a.client.Audit(action, target, details...)
	return nil
}

// PutIssuer creates an issuer, or replaces the one whose ID it has. It returns the issuer with its defaults.
func (a Admin) PutIssuer(ctx context.Context, issuer model.Issuer) (model.Issuer, error) {
	if err := issuers.Complete(&issuer); err != nil {
		return issuer, err
	}
	command, action := &fsm.ChangeAccess{Action: fsm.CreateIssuer, Issuer: issuer}, "create issuer"
	if issuer.ID != 0 {
		command.Action, action = fsm.UpdateIssuer, "update issuer"
	}
	if err := a.changeAccess(ctx, command, action, issuer.Name, "url", issuer.URL); err != nil {
		return issuer, err
	}
	access := a.client.broker.state.namespace().Access
	if at := access.FindIssuer(issuer.Name); at >= 0 {
		return access.Issuers[at], nil
	}
	return issuer, model.IssuerNotFound(issuer.Name)
}

// DeleteIssuer deletes its roles and quotas too, and ends the links of its principals.
func (a Admin) DeleteIssuer(ctx context.Context, name string) error {
	return a.changeAccess(ctx, &fsm.ChangeAccess{Action: fsm.DeleteIssuer, Issuer: model.Issuer{Name: name}}, "delete issuer", name)
}

// SetRole grants a role, or revokes it and ends the links that depended on it.
func (a Admin) SetRole(ctx context.Context, assignment model.Assignment, granted bool) error {
	command, action := &fsm.ChangeAccess{Action: fsm.GrantRole, Assignment: assignment}, "grant role"
	if !granted {
		command.Action, action = fsm.RevokeRole, "revoke role"
	}
	return a.changeAccess(ctx, command, action, assignment.Principal.String(),
		"group", assignment.Group, "role", assignment.Role.String(), "scope", string(assignment.Scope))
}

// SetQuota replaces a principal's quota. One with no limit removes it.
func (a Admin) SetQuota(ctx context.Context, quota model.Quota) error {
	return a.changeAccess(ctx, &fsm.ChangeAccess{Action: fsm.SetQuota, Quota: quota}, "set quota", quota.Principal.String(),
		"connections", quota.Connections, "messages_per_second", quota.MessagesPerSecond, "bytes_per_second", quota.BytesPerSecond)
}

// admitToQuota counts messages as they are stored.
func (c *Client) admitToQuota(payloads []fsm.Payload) *Error {
	return c.Credentials.AdmitSend(len(payloads), int64(cost(payloads)-len(payloads)*messageOverhead))
}

// SetKeysDisabled turns all shared access keys off, which ends their links, or on again. The cluster secret always works.
func (a Admin) SetKeysDisabled(ctx context.Context, disabled bool) error {
	if disabled {
		return a.changeAccess(ctx, &fsm.ChangeAccess{Action: fsm.DisableKeys}, "disable keys", "namespace")
	}
	return a.changeAccess(ctx, &fsm.ChangeAccess{Action: fsm.EnableKeys}, "enable keys", "namespace")
}

// KeysDisabled is what SetKeysDisabled last set, by this node's own state.
func (b *Broker) KeysDisabled() bool { return b.state.namespace().Access.KeysDisabled }

// IssuerStatus counts the keys that this node has of an issuer, and says why its last fetch failed. It checks no right.
func (b *Broker) IssuerStatus(ctx context.Context, issuer *model.Issuer) (keys int, problem error) {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return b.verifier.Keyring.Status(ctx, issuer)
}

// KeepIssuerKeys fetches the keys of every issuer, and again when they are old, until ctx ends.
func (b *Broker) KeepIssuerKeys(ctx context.Context) {
	for running := true; running; running = wait.Beat(ctx, time.Second) {
		b.verifier.Keyring.Refresh(b.state.namespace().Access.Issuers)
	}
}

// ClientCAs are the authorities that TLS names when it asks a client for its certificate, or nil if it should not ask.
func (b *Broker) ClientCAs() *x509.CertPool {
	return b.verifier.Authorities.Named(b.state.namespace().Access.Issuers)
}
