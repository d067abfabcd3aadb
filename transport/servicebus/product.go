package servicebus

// What clients call themselves in the property "product" of their open frame. Every client gets the same
// behaviour unless its library fails on that, so each place that compares one of these says what would go wrong.
const (
	dotnetProduct     = "Messaging.ServiceBus"
	goProduct         = "MSGolangClient"
	javaProduct       = "azure-messaging-servicebus"
	javaScriptProduct = "MSJSClient"
	jmsProduct        = "QpidJMS"
	pythonProduct     = "azsdk-python-servicebus"
)
