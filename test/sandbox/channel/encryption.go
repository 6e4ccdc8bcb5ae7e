package channel

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
)

const (
	actionEncryption = "KMSEncryption"
	keySize          = 32
)

// Encryption is a shell session's use of KMS.
type Encryption struct {
	KeyID string
	// Challenge makes the request hold one, as newer agents' do. A client may
	// overlook it, as long as it does not claim otherwise.
	Challenge bool
	// Decrypt is KMS's. It must fail unless context is the data key's own.
	Decrypt func(blob []byte, context map[string]string) ([]byte, error)
}

type encryptionRequest struct {
	KMSKeyID  string `json:"KMSKeyId"`
	Challenge string `json:",omitempty"`
}

type encryptionResult struct {
	KMSCipherTextKey         []byte
	ChallengeAcknowledgement bool
}

type challenge struct{ Challenge []byte }

func (e *Encryption) request() encryptionRequest {
	request := encryptionRequest{KMSKeyID: e.KeyID}
	if e.Challenge {
		request.Challenge = base64.StdEncoding.EncodeToString(randomBytes(16))
	}
	return request
}

// agreeKeys recovers the client's data key, and has the client prove that it
// holds it.
func (a *agent) agreeKeys(e *Encryption, request encryptionRequest, answer json.RawMessage) error {
	var result encryptionResult
	if err := json.Unmarshal(answer, &result); err != nil {
		return a.breach(actionEncryption+" result", err)
	}
	context := map[string]string{"aws:ssm:SessionId": a.session.id, "aws:ssm:TargetId": a.session.target}
	if result.ChallengeAcknowledgement {
		if request.Challenge == "" {
			return a.breach(actionEncryption+" result", errors.New("acknowledges a challenge that was not made"))
		}
		context["aws:ssm:RandomChallenge"] = request.Challenge
	}
	key, err := e.Decrypt(result.KMSCipherTextKey, context)
	if err != nil {
		return fmt.Errorf("fetching data key failed: %w", err)
	}
	keys, err := newSessionCipher(key)
	if err != nil {
		return a.breach("data key", err)
	}

	secret := randomBytes(64)
	payload, err := a.ask(payloadChallenge, mustJSON(challenge{keys.seal(secret)}), payloadChallengeResponse)
	if err != nil {
		return err
	}
	var response challenge
	if err := json.Unmarshal(payload, &response); err != nil {
		return a.breach("challenge response", err)
	}
	if got, err := keys.open(response.Challenge); err != nil || !bytes.Equal(got, secret) {
		return a.breach("challenge response", errors.New("is not the challenge under the client's key"))
	}
	a.cipher = keys
	a.session.count(func(s *Stats) { s.Encrypted, s.ChallengeAcknowledged = true, result.ChallengeAcknowledgement })
	return nil
}

// sessionCipher has a key for each direction. A payload starts with its nonce.
type sessionCipher struct{ agent, client cipher.AEAD }

func newSessionCipher(key []byte) (*sessionCipher, error) {
	if len(key) != 2*keySize {
		return nil, fmt.Errorf("is %d bytes long", len(key))
	}
	agent, agentErr := newGCM(key[:keySize])
	client, clientErr := newGCM(key[keySize:])
	return &sessionCipher{agent, client}, errors.Join(agentErr, clientErr)
}

func newGCM(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (c *sessionCipher) seal(plain []byte) []byte { return c.agent.Seal(nil, nil, plain, nil) }

func (c *sessionCipher) open(sealed []byte) ([]byte, error) {
	return c.client.Open(nil, nil, sealed, nil)
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // It never fails.
	return b
}
