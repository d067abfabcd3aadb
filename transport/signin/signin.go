// Package signin turns an HTTP request into a client of the broker, with the credential that it carries.
package signin

import (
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
	return credentials.AddRequestToken(r.Context(), r.URL.Path, r.Header.Get("Authorization"))
}

// TokenFor takes a token that covers a path. It counts only within its own scope, so the request may name other entities too.
func TokenFor(path model.Path) Method {
	return func(r *http.Request, credentials *auth.Credentials) error {
		return credentials.AddToken(r.Context(), "sb://raftbus/"+url.PathEscape(path.String()), r.Header.Get("Authorization"))
	}
}

// NamespaceKey takes the name and key of a rule as user and password, for tools that can send no
// token. The rule must have one of the rights on the whole namespace, by this node's own state.
func NamespaceKey(rights model.Rights) Method {
	return func(r *http.Request, credentials *auth.Credentials) error {
		rule, key, given := r.BasicAuth()
		if !given {
			return model.Errorf(auth.Unauthorized, "Give the name and key of a rule as user and password.")
		}
		if err := credentials.AddKey(r.Context(), rule, key); err != nil {
			return err
		}
		return credentials.CheckLocally(model.Path{}, rights)
	}
}
