package datachannel

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"fmt"
)

// dataKeySize holds two AES-256 keys: the agent's, then ours.
const dataKeySize = 64

type encryptionResult struct {
	KMSCipherTextKey         []byte
	ChallengeAcknowledgement bool `json:",omitempty"`
}

type challenge struct {
	Challenge []byte
}

// startEncryptionLocked gives up c.mu while it waits for KMS.
func (c *Conn) startEncryptionLocked(ctx context.Context, keyID, challenge string) (*encryptionResult, error) {
	if c.config.Shell == nil || c.config.Shell.DataKey == nil {
		return nil, errors.New("the session needs KMS encryption, which is not set up")
	}
	c.mu.Unlock()
	key, encryptedKey, err := c.config.Shell.DataKey(ctx, keyID, challenge)
	c.mu.Lock()
	if err != nil {
		return nil, err
	}
	if len(key) != dataKeySize {
		return nil, fmt.Errorf("the data key has %d bytes, not %d", len(key), dataKeySize)
	}
	if c.agentCipher, err = newCipher(key[:dataKeySize/2]); err != nil {
		return nil, err
	}
	if c.out.cipher, err = newCipher(key[dataKeySize/2:]); err != nil {
		return nil, err
	}
	return &encryptionResult{encryptedKey, challenge != ""}, nil
}

// newCipher returns AES-GCM with a random nonce before each payload.
func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// answerChallengeLocked proves to the agent that we hold both keys.
func (c *Conn) answerChallengeLocked(payload []byte) error {
	var asked challenge
	if c.agentCipher == nil || json.Unmarshal(payload, &asked) != nil {
		return errors.New("the agent sent an encryption challenge that makes no sense")
	}
	secret, err := c.agentCipher.Open(nil, nil, asked.Challenge, nil)
	if err != nil {
		return fmt.Errorf("cannot decrypt the agent's challenge: %w", err)
	}
	return c.sendJSONLocked(payloadChallengeResponse, challenge{c.out.cipher.Seal(nil, nil, secret, nil)})
}

func (c *Conn) decryptLocked(s segment) (_ segment, err error) {
	if t := s.payloadType; c.agentCipher != nil && (t == payloadData || t == payloadStderr || t == payloadExitCode) {
		if s.bytes, err = c.agentCipher.Open(nil, nil, s.bytes, nil); err != nil {
			return segment{}, fmt.Errorf("cannot decrypt a frame: %w", err)
		}
	}
	return s, nil
}
