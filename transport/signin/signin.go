// Package signin turns an HTTP request into a client of the broker, with the credential that it carries.
package signin

import (
	"crypto/x509"
	"net/http"
	"net/url"

	"raftbus/broker"
	"raftbus/broker/auth"
	"raftbus/fsm/model"
)

// Method adds a request's credential, or refuses it.
type Method func(r *http.Request, credentials *auth.Credentials) error

// Serve calls serve with a client that lasts for the call, if the method accepts the request. It returns the error of either.
func Serve(b *broker.Broker, r *http.Request, method Method, serve func(*broker.Client) error) error {
	client := b.Connect(broker.Peer{Address: r.RemoteAddr, Protocol: broker.HTTP})
	defer client.Close()
	if err := method(r, client.Credentials); err != nil {
		return err
	}
	return serve(client)
}

// TokenForURL takes a token that covers the request's own URL, which is what SDKs sign. The request must act only on what its URL names.
func TokenForURL(r *http.Request, credentials *auth.Credentials) error {
	if chain := certificateOf(r); chain != nil {
		return credentials.AddCertificate(r.Context(), chain)
	}
	return credentials.AddRequestToken(r.Context(), r.URL.Path, r.Header.Get("Authorization"))
}

// TokenFor takes a token that covers a path. It counts only within its own scope, so the request may name other entities too.
func TokenFor(path model.Path) Method {
	return func(r *http.Request, credentials *auth.Credentials) error {
		if chain := certificateOf(r); chain != nil {
			return credentials.AddCertificate(r.Context(), chain)
		}
		return credentials.AddToken(r.Context(), "sb://raftbus/"+url.PathEscape(path.String()), r.Header.Get("Authorization"))
	}
}

// certificateOf returns the client's certificates, which stand in for a token only if the request has none.
func certificateOf(r *http.Request) []*x509.Certificate {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 || r.Header.Get("Authorization") != "" {
		return nil
	}
	return r.TLS.PeerCertificates
}

// Password takes the name and key of a rule, or auth.TokenUser and a token.
func Password(user, password string) Method {
	return func(r *http.Request, credentials *auth.Credentials) error {
		return credentials.AddKey(r.Context(), user, password)
	}
}

// ForTools takes basic authentication besides a token, for tools that can send none.
// The caller must have one of the rights on the whole namespace, by this node's own state.
func ForTools(rights model.Rights) Method {
	return func(r *http.Request, credentials *auth.Credentials) error {
		method := TokenFor(model.Path{})
		if user, password, given := r.BasicAuth(); given {
			method = Password(user, password)
		} else if r.Header.Get("Authorization") == "" && certificateOf(r) == nil {
			// Tools ask once without a credential, to learn which kind is wanted. That is no failed sign-in.
			return model.Errorf(auth.Unauthorized, "Give a token, or the name and key of a rule as user and password.")
		}
		if err := method(r, credentials); err != nil {
			return err
		}
		return credentials.CheckLocally(model.Path{}, rights)
	}
}
