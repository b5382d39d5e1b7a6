package push

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

// CertificateDir begins the path at which a server must answer with [ServeCertificate].
const CertificateDir = "/signing-certificates/"

type signer struct {
	key         *rsa.PrivateKey
	certificate []byte // PEM
	path        string // names the certificate, so that a receiver's cache cannot hold an old one
}

// processSigner is made on first use and is never stored, so there is no key to look after.
var processSigner = sync.OnceValues(func() (*signer, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "leaseq push"}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	fingerprint := sha256.Sum256(der)
	return &signer{key, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), fmt.Sprintf("%s%x.pem", CertificateDir, fingerprint[:16])}, err
})

// ServeCertificate answers a receiver that wants to check a signature.
func ServeCertificate(w http.ResponseWriter, r *http.Request) {
	s, err := processSigner()
	if err != nil || r.URL.Path != s.path {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, _ = w.Write(s.certificate)
}

// sign adds the signature to r, with the URL of the certificate on the server at serverURL.
func sign(r *http.Request, serverURL string) error {
	s, err := processSigner()
	if err != nil {
		return err
	}
	r.Header.Set("x-mns-signing-cert-url", base64.StdEncoding.EncodeToString([]byte(serverURL+s.path)))
	digest := sha1.Sum(mns.StringToSign(r))
	signature, err := rsa.SignPKCS1v15(nil, s.key, crypto.SHA1, digest[:])
	r.Header.Set("Authorization", base64.StdEncoding.EncodeToString(signature))
	return err
}
