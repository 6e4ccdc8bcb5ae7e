package sandbox

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// encoding is how a service writes its replies.
type encoding int

const (
	jsonRPC encoding = iota
	restJSON
	queryXML
	ec2XML
)

// service is one of AWS's services.
type service struct {
	name     string // In signatures and in IAM actions.
	encoding encoding
}

type apiError struct {
	status  int
	code    string // For AWS Sign-In, a slash and a finer reason follow.
	message string
}

func badRequest(code, format string, args ...any) *apiError {
	return &apiError{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// refusal is a failure that any call can meet. Each encoding has its own
// spelling for it.
type refusal int

const (
	unsigned refusal = iota
	unknownKey
	badSignature
	expiredKey
	denied
	throttled
	broken
)

func (svc service) refuse(why refusal, message string) *apiError {
	type spelling struct {
		status int
		code   string
	}
	spellings := [...]spelling{
		unsigned:     {400, "MissingAuthenticationTokenException"},
		unknownKey:   {400, "UnrecognizedClientException"},
		badSignature: {400, "InvalidSignatureException"},
		expiredKey:   {400, "ExpiredTokenException"},
		denied:       {400, "AccessDeniedException"},
		throttled:    {400, "ThrottlingException"},
		broken:       {500, "InternalServerError"},
	}
	switch svc.encoding {
	case restJSON:
		spellings[why].status = http.StatusForbidden
		spellings[throttled].status = http.StatusTooManyRequests
		spellings[broken].status = http.StatusInternalServerError
	case queryXML:
		spellings = [...]spelling{
			unsigned:     {403, "MissingAuthenticationToken"},
			unknownKey:   {403, "InvalidClientTokenId"},
			badSignature: {403, "SignatureDoesNotMatch"},
			expiredKey:   {403, "ExpiredToken"},
			denied:       {403, "AccessDenied"},
			throttled:    {400, "Throttling"},
			broken:       {500, "InternalFailure"},
		}
	case ec2XML:
		spellings = [...]spelling{
			unsigned:     {401, "AuthFailure"},
			unknownKey:   {401, "AuthFailure"},
			badSignature: {401, "AuthFailure"},
			expiredKey:   {400, "RequestExpired"},
			denied:       {403, "UnauthorizedOperation"},
			throttled:    {503, "RequestLimitExceeded"},
			broken:       {500, "InternalError"},
		}
	}
	return &apiError{spellings[why].status, spellings[why].code, message}
}

// reply is any operation's output, tagged for its service's encoding.
type reply any

func (svc service) writeReply(w http.ResponseWriter, op Operation, out reply) {
	root := string(op) + "Response"
	switch svc.encoding {
	case jsonRPC, restJSON:
		writeJSON(w, http.StatusOK, out)
	case queryXML:
		// The output's XMLName makes it the <Op>Result element.
		writeXML(w, http.StatusOK, root, struct{ Result reply }{out})
	case ec2XML:
		writeXML(w, http.StatusOK, root, out)
	}
}

func (svc service) writeError(w http.ResponseWriter, e *apiError) {
	type detail struct{ Code, Message string }
	switch svc.encoding {
	case jsonRPC:
		writeJSON(w, e.status, struct {
			Type    string `json:"__type"`
			Message string
		}{e.code, e.message})
	case restJSON:
		code, reason, _ := strings.Cut(e.code, "/")
		w.Header().Set("X-Amzn-Errortype", code)
		writeJSON(w, e.status, struct {
			Reason  string `json:"error,omitempty"`
			Message string `json:"message"`
		}{reason, e.message})
	case queryXML:
		writeXML(w, e.status, "ErrorResponse", struct{ Error detail }{detail{e.code, e.message}})
	case ec2XML:
		writeXML(w, e.status, "Response", struct {
			Error detail `xml:"Errors>Error"`
		}{detail{e.code, e.message}})
	}
}

// writeHalf sends the length of the whole reply that write makes, and half of its body. The server then closes the
// connection.
func writeHalf(w http.ResponseWriter, write func(http.ResponseWriter)) {
	whole := httptest.NewRecorder()
	write(whole)
	maps.Copy(w.Header(), whole.Header())
	w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2]) // The client may have gone.
}

func writeJSON(w http.ResponseWriter, status int, body reply) {
	writeHeader(w, status, "application/x-amz-json-1.1")
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}

func writeXML(w http.ResponseWriter, status int, root string, body reply) {
	writeHeader(w, status, "text/xml")
	_ = xml.NewEncoder(w).EncodeElement(body, xml.StartElement{Name: xml.Name{Local: root}}) // The client may have gone.
}

func writeHeader(w http.ResponseWriter, status int, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Amzn-Requestid", uuid.NewString())
	w.WriteHeader(status)
}
