package sandbox

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"time"
)

// The roles that can be assumed, and the MFA device that one of them demands.
const (
	RoleARN    = "arn:aws:iam::" + Account + ":role/sandbox"
	MFARoleARN = "arn:aws:iam::" + Account + ":role/sandbox-mfa"
	MFASerial  = "arn:aws:iam::" + Account + ":mfa/sandbox"
	MFACode    = "123456"
)

var roleSessionName = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)

type assumeRoleOutput struct {
	XMLName         xml.Name  `xml:"AssumeRoleResult"`
	AccessKeyID     string    `xml:"Credentials>AccessKeyId"`
	SecretAccessKey string    `xml:"Credentials>SecretAccessKey"`
	SessionToken    string    `xml:"Credentials>SessionToken"`
	Expiration      time.Time `xml:"Credentials>Expiration"`
	ARN             string    `xml:"AssumedRoleUser>Arn"`
	RoleID          string    `xml:"AssumedRoleUser>AssumedRoleId"`
}

func (s *Sandbox) assumeRole(r *request) action {
	role, name := r.form.Get("RoleArn"), r.form.Get("RoleSessionName")
	r.call.Target = role
	return func() (reply, *apiError) {
		seconds, err := strconv.Atoi(cmp.Or(r.form.Get("DurationSeconds"), "3600"))
		withMFA := r.form.Has("SerialNumber") || r.form.Has("TokenCode")
		switch {
		case !roleSessionName.MatchString(name):
			return nil, badRequest("ValidationError", "Value at 'roleSessionName' failed to satisfy constraint")
		case err != nil || seconds < 900 || seconds > 43200:
			return nil, badRequest("ValidationError", "Value at 'durationSeconds' failed to satisfy constraint")
		case withMFA && (r.form.Get("SerialNumber") != MFASerial || r.form.Get("TokenCode") != MFACode):
			return nil, stsService.refuse(denied, "MultiFactorAuthentication failed with invalid MFA one time pass code.")
		case role != RoleARN && (role != MFARoleARN || !withMFA):
			return nil, stsService.refuse(denied, fmt.Sprintf("User: %s is not authorized to perform: sts:AssumeRole on resource: %s", r.caller.arn, role))
		}
		id := s.keyring.issue(path.Base(role), name, cmp.Or(s.opts.CredentialLifetime, time.Duration(seconds)*time.Second))
		return assumeRoleOutput{
			AccessKeyID:     id.AccessKeyID,
			SecretAccessKey: id.SecretAccessKey,
			SessionToken:    id.SessionToken,
			Expiration:      id.Expires.UTC().Truncate(time.Millisecond),
			ARN:             id.arn,
			RoleID:          id.userID,
		}, nil
	}
}

func (s *Sandbox) getCallerIdentity(r *request) action {
	return func() (reply, *apiError) {
		return struct {
			XMLName xml.Name `xml:"GetCallerIdentityResult"`
			ARN     string   `xml:"Arn"`
			UserID  string   `xml:"UserId"`
			Account string
		}{ARN: r.caller.arn, UserID: r.caller.userID, Account: Account}, nil
	}
}
