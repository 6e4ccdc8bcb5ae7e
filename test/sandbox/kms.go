package sandbox

import (
	"crypto/rand"
	"errors"
	"maps"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// KMSKeyID is the only key, in every account and region.
const KMSKeyID = "alias/sandbox-sessions"

// KMSMode says whether shell and command sessions are encrypted. Port sessions
// never are.
type KMSMode int

// The choices of KMSMode.
const (
	NoKMS KMSMode = iota
	// KMSWithChallenge is as newer agents ask for it.
	KMSWithChallenge
	KMSWithoutChallenge
)

type dataKey struct {
	plaintext []byte
	region    string
	context   map[string]string
}

// dataKeys stands in for encrypting them: a blob is only a name.
type dataKeys struct {
	mu     sync.Mutex
	byBlob map[string]dataKey
}

func (s *Sandbox) generateDataKey(r *request) action {
	var in struct {
		KeyID             string `json:"KeyId"`
		NumberOfBytes     int
		EncryptionContext map[string]string
	}
	r.decode(&in)
	r.call.Target, r.call.EncryptionContext = in.KeyID, in.EncryptionContext
	return func() (reply, *apiError) {
		switch {
		case in.NumberOfBytes < 1 || in.NumberOfBytes > 1024:
			return nil, invalidMember("numberOfBytes")
		case in.KeyID != KMSKeyID:
			return nil, badRequest("NotFoundException", "Key %s is not found.", in.KeyID)
		}
		blob, key := rand.Text(), dataKey{make([]byte, in.NumberOfBytes), r.call.Region, in.EncryptionContext}
		_, _ = rand.Read(key.plaintext) // It never fails.
		s.dataKeys.mu.Lock()
		defer s.dataKeys.mu.Unlock()
		s.dataKeys.byBlob[blob] = key
		return struct {
			KeyID                     string `json:"KeyId"`
			CiphertextBlob, Plaintext []byte
		}{in.KeyID, []byte(blob), key.plaintext}, nil
	}
}

// encryption returns what an agent in the region asks of its clients, or nil.
func (s *Sandbox) encryption(region string) *channel.Encryption {
	if s.opts.KMS == NoKMS {
		return nil
	}
	return &channel.Encryption{
		KeyID:     KMSKeyID,
		Challenge: s.opts.KMS == KMSWithChallenge,
		Decrypt: func(blob []byte, context map[string]string) ([]byte, error) {
			s.dataKeys.mu.Lock()
			defer s.dataKeys.mu.Unlock()
			key, known := s.dataKeys.byBlob[string(blob)]
			if !known || key.region != region || !maps.Equal(key.context, context) {
				return nil, errors.New("InvalidCiphertextException")
			}
			return key.plaintext, nil
		},
	}
}
