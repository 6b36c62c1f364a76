//! Google's Gemini API.

use serde_json::{Value, json};

use super::{Answer, Api, Asked, Role, list, texts};

pub struct Gemini;

impl Api for Gemini {
    fn read(&self, body: &Value, path: &str) -> Asked {
        let mut items = vec![(Role::System, texts(&body["systemInstruction"]["parts"]).concat())];
        for message in list(&body["contents"]) {
            let parts = &message["parts"];
            let results = list(parts).iter().filter_map(|part| part.get("functionResponse"));
            items.extend(
                results.map(|result| (Role::Tool, texts(&result["response"]["output"]).concat())),
            );
            match message["role"].as_str() {
                Some("model") => items.push((Role::Assistant, texts(parts).concat())),
                _ => items.extend(texts(parts).into_iter().map(|text| (Role::User, text))),
            }
        }
        let tools =
            list(&body["tools"]).iter().flat_map(|group| list(&group["functionDeclarations"]));
        let model = path.rsplit(['/', ':']).nth(1).unwrap().into();
        Asked {
            items,
            tools: tools.flat_map(|tool| texts(&tool["name"])).collect(),
            model,
            effort: None,
        }
    }

    fn stream(&self, answer: &Answer) -> [Vec<Value>; 3] {
        let mut last = self.whole(answer);
        let content = std::mem::replace(
            &mut last["candidates"][0]["content"],
            json!({"role": "model", "parts": [{"text": ""}]}),
        );
        [Vec::new(), vec![json!({"candidates": [{"content": content}]})], vec![last]]
    }

    fn whole(&self, Answer { model, text, call, input_tokens, .. }: &Answer) -> Value {
        let part = call.as_ref().map_or(
            json!({"text": text}),
            |(name, args)| json!({"functionCall": {"name": name, "args": args}}),
        );
        json!({
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": input_tokens, "candidatesTokenCount": 1, "totalTokenCount": input_tokens + 1},
            "modelVersion": model,
        })
    }
}
