package amqp

import "crypto/x509"

// CertificateHandler is a Handler that takes SASL EXTERNAL, which is offered to peers that presented a certificate in TLS.
type CertificateHandler interface {
	// SignInWithCertificate is like Handler.SignIn. TLS has shown only that the peer has the key of the first certificate.
	SignInWithCertificate(chain []*x509.Certificate, done func(ok bool))
}

// certificates are those that the socket has of its peer, if the handler can use them.
func (h *handshake) certificates() []*x509.Certificate {
	if _, takesThem := h.conn.handler.(CertificateHandler); !takesThem {
		return nil
	}
	return certificatesOf(h.conn.socket)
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
