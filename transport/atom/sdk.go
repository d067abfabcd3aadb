package atom

import (
	"net/http"
	"strings"

	"raftbus/transport/signin"
)

// sdk is the kind of client that made a request. No one form of every value suits them all.
type sdk uint8

const (
	// dotNetSDK also stands for a client that does not say what it is, since .NET checks the most.
	dotNetSDK sdk = iota
	goSDK
	jsSDK
	pythonSDK
	javaSDK
	ownCommand
)

func sdkOf(r *http.Request) sdk {
	// A browser does not let JavaScript set User-Agent.
	agent := r.UserAgent() + " " + r.Header.Get("X-Ms-Useragent")
	switch {
	case signin.IsOwnCommand(agent):
		return ownCommand
	case strings.Contains(agent, "azsdk-go-"):
		return goSDK
	case strings.Contains(agent, "azsdk-js-"):
		return jsSDK
	case strings.Contains(agent, "azsdk-python-"):
		return pythonSDK
	case strings.Contains(agent, "azsdk-java-"):
		return javaSDK
	default:
		return dotNetSDK
	}
}

// lineFeeds is what an XML parser makes of line breaks that are not escaped.
var lineFeeds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// text is stored text as it is reported. JavaScript would show the escape of a carriage return.
func (s sdk) text(stored string) string {
	if s == jsSDK {
		stored = lineFeeds.Replace(stored)
	}
	return xmlText(stored)
}

// echoesText reports whether given is what the SDK sends back after it has read reported.
func (s sdk) echoesText(given, reported string) bool {
	switch {
	case given == reported:
		return true
	case s == jsSDK:
		// It removes every line feed from a request.
		return given == strings.ReplaceAll(reported, "\n", "")
	case s == dotNetSDK && given == "":
		// It reads an element of white space as empty.
		return strings.Trim(reported, " \t\r\n") == ""
	default:
		return s != goSDK && given == lineFeeds.Replace(reported)
	}
}
