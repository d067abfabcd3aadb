package amqp

import (
	"crypto/x509"
	"slices"
)

// CertificateHandler is a Handler that takes SASL EXTERNAL, which is offered to peers that presented a certificate in TLS.
type CertificateHandler interface {
	// SignInWithCertificate is like Handler.SignIn. TLS has shown only that the peer has the key of the first certificate.
	SignInWithCertificate(chain []*x509.Certificate, done func(ok bool))
}

// certificates are those that the socket has of its peer, if the handler can use them.
func (h *handshake) certificates() []*x509.Certificate {
	socket, isSecure := h.conn.socket.(interface{ PeerCertificates() []*x509.Certificate })
	if _, takesThem := h.conn.handler.(CertificateHandler); !isSecure || !takesThem {
		return nil
	}
	return socket.PeerCertificates()
}

func (h *handshake) offeredMechanisms() []string {
	if len(h.certificates()) == 0 {
		return mechanisms
	}
	return slices.Concat(mechanisms, []string{"EXTERNAL"})
}

// signInExternally refuses a peer that names someone to act as, since it can only be who its certificate says.
func (h *handshake) signInExternally(actAs []byte) {
	chain := h.certificates()
	if len(chain) == 0 || len(actAs) > 0 {
		h.finishSASL(false)
		return
	}
	h.conn.phase = signingIn
	h.conn.handler.(CertificateHandler).SignInWithCertificate(chain, h.finishSASL)
}
